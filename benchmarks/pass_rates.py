"""How many cases the masks judge rightly, in both key orders, with and without undeclared keys, beside llguidance.

A case passes if the masks accept all its valid texts and no invalid one, or if it has no valid text and is refused as
unsatisfiable. The bundled schemas and their labels are model-written.
"""

import gc
import itertools
from collections import Counter
from typing import Any

from harness import (
    Llguidance,
    Ours,
    Texts,
    corpus_parser,
    is_rightly_refused,
    labelled_texts,
    llama3,
    read_cases,
    replay,
)

OUTCOMES = ("pass", "refused", "valid rejected", "invalid accepted")


def outcome_of(engine: Ours | Llguidance, schema: Any, texts: Texts) -> str:
    try:
        start = engine.compile(schema)
        misjudged = {is_valid for is_valid, tokens in texts if replay(start(), tokens)[0] != is_valid}
    except ValueError as error:
        return "pass" if is_rightly_refused(error, texts) else "refused"
    return "invalid accepted" if False in misjudged else "valid rejected" if misjudged else "pass"


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--key-order", nargs="+", choices=["any", "schema"], default=["any", "schema"])
    parser.add_argument("--extra-keys", nargs="+", choices=["allow", "avoid"], default=["allow", "avoid"])
    parser.add_argument("--no-peer", action="store_true", help="leave llguidance out")
    parser.add_argument("--list", action="store_true", help="name each case that does not pass")
    arguments, tokenizer = parser.parse_args(), llama3()
    engines: dict[str, Ours | Llguidance] = {
        f'key_order="{order}", extra_keys="{extra}"': Ours(tokenizer, key_order=order, extra_keys=extra)
        for extra, order in itertools.product(arguments.extra_keys, arguments.key_order)
    }
    if not arguments.no_peer:
        engines[Llguidance.name] = Llguidance(tokenizer)
    gc.freeze()  # the tokenizer's objects are neither engine's garbage
    counts: dict[str, Counter[str]] = {name: Counter() for name in engines}
    total = 0
    for case in read_cases(arguments.cases, arguments.first):
        texts, total = labelled_texts(tokenizer, case), total + 1
        for name, engine in engines.items():
            outcome = outcome_of(engine, case["schema"], texts)
            counts[name][outcome] += 1
            if arguments.list and outcome != "pass":
                print(f"{name}: {outcome}: {case.get('id', total)}", flush=True)
    print(f"{f'{total:,} cases':40}{'rate':>7}" + "".join(f"{outcome:>18}" for outcome in OUTCOMES))
    for name, count in counts.items():
        print(f"{name:40}{count['pass'] / total:7.1%}" + "".join(f"{count[outcome]:18,}" for outcome in OUTCOMES))


if __name__ == "__main__":
    main()
