"""A seeded random model follows the masks under a token budget, and `jsonschema` judges what it writes.

Replaying texts shows that good output is possible; this looks for bad output. The model makes no effort to finish.
It exits with 1 if any walk is invalid, meets a dead end or overruns its budget. Unix only.
"""

import gc
import re
import signal
import sys
from collections import Counter
from typing import Any

import numpy as np
from harness import corpus_parser, llama3, read_cases

import enforcer

FAULTS = ("invalid", "dead end", "over budget")
JUDGE_SECONDS = 5  # `re` can backtrack for ever on a random string


def give_up(*_: object) -> None:
    raise TimeoutError


def judge(schema: Any, data: bytes) -> str:
    from support import is_valid  # harness puts the tests on the path

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(JUDGE_SECONDS)
    try:
        return "valid" if is_valid(schema, data.decode()) else "invalid"
    except (AssertionError, ValueError):  # not strict UTF-8, not JSON, a repeated key or an infinite number
        return "invalid"
    except Exception:  # a pattern or a reference that `jsonschema` cannot read
        return "not judged"
    finally:
        signal.alarm(0)


class Walker:
    def __init__(self, vocabulary: enforcer.Vocabulary, budget: int) -> None:
        self.vocabulary, self.budget = vocabulary, budget
        self.texts = [vocabulary.token_bytes(token) or b"" for token in range(len(vocabulary))]
        # Most tokens are plain words, so a uniform choice would seldom leave a string.
        self.tastes = [
            np.array([token for token, text in enumerate(self.texts) if re.search(pattern, text, re.DOTALL)])
            for pattern in (rb"\A.\Z", rb'["\\{}\[\],:]', rb"")
        ]

    def walk(
        self, compiled: enforcer.CompiledConstraint, schema: Any, chance: np.random.Generator
    ) -> tuple[str, bytes]:
        matcher, row = compiled.matcher(max_tokens=self.budget), np.empty(self.vocabulary.mask_words, np.int32)
        data = b""
        for _ in range(self.budget):
            matcher.fill_mask(row)
            allowed = np.unpackbits(row.view(np.uint8), bitorder="little").view(bool)
            taste = self.tastes[chance.integers(len(self.tastes))]
            liked = taste[allowed[taste]]
            choices = liked if len(liked) else np.flatnonzero(allowed)
            if not len(choices) or not matcher.advance(token := int(chance.choice(choices))):
                return "dead end", data
            if matcher.is_finished:
                return judge(schema, data), data
            data += self.texts[token]
        return "over budget", data


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--budget", type=int, default=64, help="max_tokens, the end token included")
    parser.add_argument("--walks", type=int, default=3, help="for each schema")
    parser.add_argument("--key-order", choices=["any", "schema"], default="schema")
    parser.add_argument("--extra-keys", choices=["allow", "avoid"], default="allow")
    arguments = parser.parse_args()
    walker = Walker(enforcer.Vocabulary.from_tokenizer(llama3()), arguments.budget)
    gc.freeze()  # the tokenizer's objects are not the engine's garbage
    schemas, walks = Counter[str](), Counter[str]()
    for number, case in enumerate(read_cases(arguments.cases, arguments.first)):
        chance = np.random.default_rng(number)
        try:
            constraint = enforcer.JsonSchema(
                case["schema"], key_order=arguments.key_order, extra_keys=arguments.extra_keys
            )
            compiled = enforcer.compile(constraint, walker.vocabulary)
            compiled.matcher(max_tokens=arguments.budget)
        except enforcer.ConstraintError as error:
            schemas["need a larger budget" if "is too small" in str(error) else "refused"] += 1
            continue
        schemas["walked"] += 1
        for _ in range(arguments.walks):
            try:
                outcome, data = walker.walk(compiled, case["schema"], chance)
            except enforcer.ConstraintError as error:
                outcome, data = "dead end", str(error).encode()
            walks[outcome] += 1
            if outcome in FAULTS:
                print(f"{outcome}: {case.get('id', number)}: {data[:300]!r}", flush=True)
    print(f"{schemas.total():,} schemas: " + ", ".join(f"{count:,} {name}" for name, count in schemas.most_common()))
    print(
        f"{walks.total():,} walks: " + ", ".join(f"{walks[name]:,} {name}" for name in ("valid", "not judged", *FAULTS))
    )
    sys.exit(any(walks[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
