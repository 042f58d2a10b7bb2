"""Both of Lark's lexers against Lark itself, indentation, and terminals that look at the text after them."""

import itertools
import random
from collections import Counter

import lark
import lark.indenter
import pytest
from hypothesis import HealthCheck, assume, given
from hypothesis import strategies as st

import enforcer
from enforcer import Grammar
from outputs import exercise, start
from reference import Bytewise
from strategies import examples
from support import BYTES, SINGLE_BYTES, accepts, after, allowed, is_satisfiable, least_budget, vocabulary_of, walk

LETTERS = "ab1 ;"
PIECES = ["".join(letters).encode() for size in (2, 3) for letters in itertools.product(LETTERS, repeat=size)]
VOCABULARY = vocabulary_of([*SINGLE_BYTES, *PIECES, *b"\n\n|\n  |\n    |\n a|:\n|a\n|#a| #|(a|)\n|a\xc3".split(b"|")])
LITERALS = ['" "', '"a"', '"ab"', '"b"', '";"', '"1"', '"a;"', '"ab"i']
PATTERNS = ["/[ab]+/", "/[ab1]+/", "/a+/", "/1+/", "/1+(;1)?/", "/ab?/", "/b[^;]*;/", "/[aé]b*/", "/a|ab/", "/;[^1]*/"]
LOOKING = [r"/a\b/", "/1+(?![ab])/", "/b(?=[;a])/"]


@st.composite
def grammars(draw, patterns):
    sources = draw(st.lists(st.sampled_from(LITERALS + patterns), min_size=2, max_size=4, unique=True))
    names = [f"T{number}" for number in range(len(sources))]
    symbols = st.builds(str.__add__, st.sampled_from([*names, *names, "part"]), st.sampled_from(["", "", "", "?", "+"]))
    bodies = st.lists(st.lists(symbols, min_size=1, max_size=3).map(" ".join), min_size=1, max_size=2, unique=True)
    priorities = st.sampled_from(["", "", "", ".2"])
    lines = [f"start: {' | '.join(draw(bodies))}", f"part: {' | '.join([draw(st.sampled_from(names)), *draw(bodies)])}"]
    lines += [f"{name}{draw(priorities)}: {source}" for name, source in zip(names, sources, strict=True)]
    return "\n".join([*lines, draw(st.sampled_from(["", '%ignore " "', "%ignore / +/"]))])


class NoLexer(lark.lexer.Lexer):
    def __init__(self, configuration):
        pass

    def lex(self, text):
        return iter(())


def contextual(text):
    """Lark's parser, if no conflict makes it take less than the grammar's language."""
    try:
        lark.Lark(text, parser="lalr", lexer=NoLexer, strict=True)
    except lark.GrammarError:
        return None
    return lark.Lark(text, parser="lalr")


def verdict(parser, text):
    """None where LALR's merged states offer the lexer a terminal that cannot come there."""
    run = parser.parse_interactive(text)
    try:
        tokens = run.lexer_thread.lex(run.parser_state)
        while {name for name in run.choices() if name.isupper()} - {"$END"} == run.accepts() - {"$END"}:
            if (token := next(tokens, None)) is None:
                run.feed_eof()
                return True
            run.feed_token(token)
    except lark.UnexpectedInput:
        return False
    return None


def is_parsed(parser, text):
    try:
        parser.parse(text)
    except (lark.UnexpectedInput, lark.indenter.DedentError):
        return False
    except RuntimeError as error:  # Lark fails to build one tree of several parses
        assert "multiple start symbol items" in str(error)
    return True


TEXTS = ["".join(letters) for size in range(5) for letters in itertools.product(LETTERS, repeat=size)]
unhurried = {"suppress_health_check": list(HealthCheck)}


def test_the_longest_lexer_takes_what_larks_contextual_lexer_takes():
    verdicts = Counter()

    def judged(parser, text):
        verdicts[found := verdict(parser, text)] += 1
        return found

    @examples(40, **unhurried, derandomize=True)
    @given(text=grammars(PATTERNS + LOOKING), seed=st.integers(0, 10**6))
    def compare(text, seed):
        parser, grammar = contextual(text), Grammar(text, lexer="longest")
        assume(parser)
        has_text = is_satisfiable(grammar)
        for sample in random.Random(seed).sample(TEXTS, 250):
            assert judged(parser, sample) in (None, has_text and accepts(grammar, sample)), sample
        for spare in (0, 3, 12) if has_text else ():
            budget = least_budget(enforcer.compile(grammar, VOCABULARY)) + spare
            assert judged(parser, walk(grammar, VOCABULARY, seed, max_tokens=budget)) is not False

    compare()
    assert verdicts[None] < verdicts.total() / 100, "Lark abstained too often"
    assert verdicts[True] > verdicts.total() / 100, "too few valid texts were compared"


@examples(30, **unhurried)
@given(text=grammars([one for one in PATTERNS if "|" not in one]), seed=st.integers(0, 10**6))
def test_the_default_lexer_takes_what_larks_complete_lexer_takes(text, seed):
    parser = lark.Lark(text, lexer="dynamic_complete", ambiguity="forest")
    for sample in random.Random(seed).sample(TEXTS, 60):
        if "  " not in sample:  # Lark skips a run of spaces whole, even if a terminal could open with the last
            assert accepts(Grammar(text), sample) == is_parsed(parser, sample), sample


@pytest.mark.parametrize("options", [{}, {"lexer": "longest"}, {"syntax": "llguidance"}])
@examples(30, **unhurried)
@given(data=st.data(), seed=st.integers(0, 10**6), spare=st.sampled_from([None, None, 0, 2, 10]))
def test_masks_agree_with_single_bytes_and_lead_to_no_dead_end(options, data, seed, spare):
    text = data.draw(grammars(PATTERNS + LOOKING * ("syntax" not in options)))
    grammar = Grammar(text.replace(".2:", ":") if "syntax" in options else text, **options)
    try:
        compiled = enforcer.compile(grammar, VOCABULARY)
    except enforcer.ConstraintError as error:
        assume(
            "unsatisfiable" not in str(error) and "duplicate" not in str(error).lower() and "twice" not in str(error)
        )
        raise
    place = Bytewise(enforcer.compile(grammar, BYTES).matcher())
    output = start(compiled, place, None if spare is None else least_budget(compiled) + spare, stride=3)
    exercise(output, random.Random(seed), lambda text: accepts(grammar, text), rounds=6)
    assert accepts(grammar, walk(grammar, VOCABULARY, seed, steps=6))


def test_a_keyword_needs_its_space_and_is_no_name():
    text = 'start: "SELECT" NAME ";" | NAME "=" NAME\nNAME: /[A-Za-z]+/\n%ignore " "'
    longest = Grammar(text, lexer="longest")
    assert not accepts(Grammar(text), "SELECTa;") and not accepts(longest, "SELECTa;")
    assert accepts(longest, "SELECT SELECT;") and accepts(longest, "SELECTa=b") and not accepts(longest, "SELECT=b")


def test_a_way_that_the_lexer_cannot_finish_is_not_offered():
    grammar = Grammar('start: "(" NAME NAME | "[" NAME "]"\nNAME: /[a-z]+/', lexer="longest")
    assert after(grammar, "[") and not after(grammar, "(")
    with pytest.raises(enforcer.ConstraintError, match=r"unsatisfiable.*lexer"):
        enforcer.compile(Grammar("start: NAME NAME\nNAME: /[a-z]+/", lexer="longest"), BYTES)


@pytest.mark.parametrize("lexer", [None, "longest"])
def test_a_lookahead_sees_the_text_after_its_terminal(lexer):
    unit = Grammar('start: N ("kg" | "%")\nN: /[0-9]+(?![a-z])/\n%ignore " "', lexer=lexer)
    assert accepts(unit, "12 kg") and accepts(unit, "1%") and not accepts(unit, "12kg")
    word = Grammar('start: /let\\b/ /[a-z]+/\n%ignore " "', lexer=lexer)
    assert accepts(word, "let x") and not accepts(word, "letx")
    with pytest.raises(enforcer.ConstraintError, match="line 1, column 8: a lookahead that needs more than one"):
        enforcer.compile(Grammar('start: /a(?=bc)/ "bc"', lexer=lexer), BYTES)


@pytest.mark.parametrize("lexer", [None, "longest"])
def test_a_lookaround_that_would_lose_texts_is_refused(lexer):
    rules = 'start: /a(?!bc)/ ("bd" | "c")'
    with pytest.raises(enforcer.ConstraintError, match="the terminal for 'a' has one, and that for 'bd' may follow"):
        enforcer.compile(Grammar(rules, lexer=lexer), BYTES)
    assert accepts(Grammar(f'{rules}\n%ignore " "', lexer=lexer), "a bd")
    assert accepts(Grammar('start: /a(?!bc)/ "c" "bd"', lexer=lexer), "acbd")
    with pytest.raises(enforcer.ConstraintError, match="column 13: a lookbehind that needs the text before"):
        enforcer.compile(Grammar('start: "a" (/(?<=a)b/ | "c")', lexer=lexer), BYTES)


@pytest.mark.parametrize("lexer", [None, "longest"])
def test_a_comment_runs_to_its_end_and_is_offered_only_where_one_may_come(lexer):
    grammar = Grammar('start: (/[a-z]/ "=" /[a-z]/ "\\n")+\n%ignore /#[^\\n]*/\n%ignore " "', lexer=lexer)
    assert accepts(grammar, "a = b # c = d\ne=f\n# end") and not accepts(grammar, "a = b # c")
    assert not after(grammar, "a = #")


def test_ignored_comments_with_an_end_cost_little():
    grammar = Grammar('start: "go"\n%import common.C_COMMENT\n%ignore C_COMMENT\n%ignore " "')
    compiled = enforcer.compile(grammar, VOCABULARY, limits=enforcer.Limits(work=200_000))
    assert all(map(compiled.matcher().advance, b"/* a * b */ go/**/")) and not accepts(grammar, "/* a */ b */ go")


BLOCKS = r"""
start: (_NEWLINE | line)*
line: NAME value? _NEWLINE | NAME ":" _NEWLINE _INDENT line+ _DEDENT
value: "(" NAME* ")"
NAME: /[ab]+/
COMMENT: /#[^\n]*/
_NEWLINE: (/\n[\t ]*/ | COMMENT)+
%ignore " "
%ignore COMMENT
%declare _INDENT _DEDENT
"""
BLOCK_PARSER = lark.Lark(BLOCKS, parser="lalr", postlex=lark.indenter.PythonIndenter())
lines = st.tuples(
    st.sampled_from(["", "", " ", "  ", "\t", " " * 8]), st.sampled_from(["a", "a:", "a:", "", "b(\n a)", "a #c"])
)


@examples(300)
@given(chosen=st.lists(lines, max_size=5))
def test_indentation_is_as_under_larks_indenter(chosen):
    text = "".join(f"{indent}{line}\n" for indent, line in chosen)
    assert accepts(Grammar(BLOCKS, lexer="longest"), text) == is_parsed(BLOCK_PARSER, text)


@pytest.mark.parametrize("max_tokens", [None, 4, 12, 40])
def test_every_output_is_indented_rightly(max_tokens):
    grammar = Grammar(BLOCKS.replace("(_NEWLINE | line)*", "line line"), lexer="longest")
    for seed in range(15):
        text = walk(grammar, VOCABULARY, seed, steps=25, max_tokens=max_tokens, check_masks=not max_tokens and seed < 3)
        assert is_parsed(BLOCK_PARSER, text), text


def test_indentation_names_the_lexer_that_it_needs():
    with pytest.raises(enforcer.ConstraintError, match='indentation needs lexer="longest"'):
        enforcer.compile(Grammar(BLOCKS), BYTES)


@pytest.mark.parametrize("rule", ['start: "(" start ")" "," start | "a"', 'start: start "," "(" start ")" | "a"'])
def test_a_long_list_comes_back_to_the_same_states(rule):
    compiled = enforcer.compile(Grammar(rule), VOCABULARY)
    text = b"(a)," * 200 if rule.startswith('start: "("') else b"a" + b",(a)" * 200
    assert all(map(compiled.matcher().advance, text))
    assert compiled.stats().states < 30


def test_an_escape_that_lark_lacks_is_named():
    with pytest.raises(enforcer.ConstraintError, match="column 9: Lark has only"):
        enforcer.compile(Grammar(r"start: /\x{41}/", lexer="longest"), BYTES)


def test_a_pattern_that_lark_cannot_measure_is_tried_first():
    grammar = Grammar('start: ONE "x" | TWO "y"\nONE: /\\Qa\\E/\nTWO: /a[ab]?/', lexer="longest")
    assert accepts(grammar, "ax") and not accepts(grammar, "ay")


def test_a_way_through_nested_rules_that_gains_nothing_is_given_up():
    text = 'start: x T\nx: %lark {\nstart: "a" "b"?\n} T* y?\ny: /[a1]/ x+ | "b"\nT: /[ab]+/\n%ignore / +/'
    grammar = Grammar(text, syntax="llguidance")
    for seed in range(5):
        assert accepts(grammar, walk(grammar, VOCABULARY, seed, steps=6))


@pytest.mark.parametrize(
    ("rules", "opening", "closing"),
    [('start: "(" start ")" | "a"', "(", ")"), ('start: "a" ("," start)? ws\nws: " "*', "a,", " ")],
)
def test_deep_nesting_is_followed_to_the_end_in_little_memory(rules, opening, closing):
    vocabulary, depth = vocabulary_of([*SINGLE_BYTES, closing.encode() * 150]), 400
    compiled = enforcer.compile(Grammar(rules), vocabulary)
    matcher = compiled.matcher(max_tokens=3 * depth + 3)
    assert all(map(matcher.advance, (opening * depth + "a").encode()))
    for _ in range(2):
        assert 256 in allowed(matcher, vocabulary) and matcher.advance(256)
    assert (256 in allowed(matcher, vocabulary)) == matcher.can_end == (closing == " ")
    assert all(map(matcher.advance, closing.encode() * 100)) and matcher.can_end
    assert compiled.stats().bytes < 8 << 20


def test_a_search_from_a_partial_character():
    grammar = Grammar('start: x start? "é"i\nx: /\\s+/~1..2 /\\s+/~1..2 "é"i | "é"', lexer="longest")
    for seed in range(5):
        assert accepts(grammar, walk(grammar, VOCABULARY, seed, steps=8, check_masks=True))


def test_a_terminal_that_ignored_text_beats_is_not_offered():
    greedy = Grammar('start: "a" " " "b" | "c"\n%ignore /\\s+/', syntax="llguidance")
    for grammar in (greedy, Grammar(greedy._text, lexer="longest")):
        assert not after(grammar, "a")
        assert {walk(grammar, VOCABULARY, seed, max_tokens=6).strip() for seed in range(9)} == {"c"}


def test_ignored_text_cannot_change_the_indentation_of_its_line():
    rules = BLOCKS.replace("(_NEWLINE | line)*", '"b:" _NEWLINE _INDENT line+ _DEDENT "end" _NEWLINE') + '%ignore "\\f"'
    grammar = Grammar(rules, lexer="longest")
    assert accepts(grammar, "b:\n a\n \fa\nend\n") and not after(grammar, "b:\n a\n \f#")
    for spare in range(12):
        matcher, chance = enforcer.compile(grammar, BYTES).matcher(max_tokens=11 + spare), random.Random(spare)
        while not matcher.is_finished:
            tokens = allowed(matcher, BYTES)
            assert matcher.advance(12 if 12 in tokens and chance.random() < 0.5 else chance.choice(tokens))
