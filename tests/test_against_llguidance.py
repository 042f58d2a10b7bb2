"""`syntax="llguidance"` against llguidance itself, on seeded random grammars."""

import itertools
import random

import llguidance

import enforcer
from enforcer import Grammar
from support import BYTES, SINGLE_BYTES, walk

STRINGS = ['"a"', '"ab"', '"b"', '";"', '"1"', '"a;"', '" "', '"ab"i', '""']
# None may be empty: llguidance then lets ignored text open the output, as the docs say.
REGEXES = ["/[ab]+/", "/[a-z]+/", "/a+/", "/1+(;1)?/", "/ab?/", "/b[^;]*;/", "/a|ab/", "/[ab1]{2,3}/"]
DEFINITIONS = ["/[ab1]+/ & /.*1.*/", "/[ab]+/ & ~/.*ab.*/", '"a" ("b" | "1")+', '"a".."b"']
REPEATS = ["", "", "", "", "?", "+", "*", "{2}", "{1,2}"]
IGNORED = ["", "", '%ignore " "', "%ignore / +/", '%llguidance {"allow_initial_skip": true}\n%ignore " "']
TEXTS = ["".join(letters) for size in range(5) for letters in itertools.product("ab1 ;", repeat=size)]


class ByteTokenizer:
    eos_token_id, bos_token_id = 256, None
    tokens = (*SINGLE_BYTES, b"\xff<end>")
    special_token_ids = (256,)

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


TOKENIZER = llguidance.LLTokenizer(llguidance.TokenizerWrapper(ByteTokenizer()))


def random_grammar(chance):
    symbols = [*chance.sample(STRINGS + REGEXES, 4), "WORD", "part", "part", "shaped"]

    def bodies():
        sizes = [chance.randint(1, 3) for _ in range(chance.randint(1, 3))]
        return [" ".join(chance.choice(symbols) + chance.choice(REPEATS) for _ in range(size)) for size in sizes]

    return "\n".join(
        [
            f"start: {' | '.join(bodies())}",
            f"part: {' | '.join([symbols[0], *bodies()])}",
            # llguidance may read on past a lazy match of one byte, as the docs say, so these have two.
            chance.choice(["shaped[lazy]: /[ab1]+;/", 'shaped[suffix=";"]: /[ab ]+/', 'shaped[capture]: "1" "a"']),
            f"WORD: {chance.choice(DEFINITIONS)}",
            chance.choice(IGNORED),
        ]
    )


def is_taken(start, text):
    matcher, tokens = start.deep_copy(), list(text.encode())
    return matcher.try_consume_tokens(tokens) == len(tokens) and matcher.is_accepting()


def verdicts(text, samples):
    """Whether we take each sample."""
    compiled = enforcer.compile(Grammar(text, syntax="llguidance"), BYTES, limits=enforcer.Limits(work=1_000_000))
    matchers = ((compiled.matcher(), sample.encode()) for sample in samples)
    return [all(map(matcher.advance, data)) and matcher.can_end for matcher, data in matchers]


def test_it_takes_the_texts_that_llguidance_takes():
    taken = too_complex = 0
    for seed in range(100):
        text = random_grammar(chance := random.Random(seed))
        theirs, samples = llguidance.LLMatcher(TOKENIZER, text, log_level=0), chance.sample(TEXTS, 200)
        assert not theirs.is_error(), (text, theirs.get_error())
        try:
            ours = verdicts(text, samples)
        except enforcer.ConstraintError as error:
            if "too complex" in str(error):
                too_complex += 1
            else:
                assert "unsatisfiable" in str(error) and not any(is_taken(theirs, one) for one in TEXTS), text
            continue
        assert [one for one, is_ours in zip(samples, ours, strict=True) if is_ours != is_taken(theirs, one)] == [], text
        assert is_taken(theirs, walk(Grammar(text, syntax="llguidance"), BYTES, seed, steps=5)), text
        taken += sum(ours)
    assert taken > 500 and too_complex <= 2
