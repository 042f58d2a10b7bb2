"""A way is offered just if it can be finished, however far off its ending is."""

import tracemalloc

import pytest

import enforcer
from enforcer import Grammar
from support import BYTES, accepts, after, allowed, least_budget, walk

picky_lexers = pytest.mark.parametrize("options", [{"lexer": "longest"}, {"syntax": "llguidance"}])
WORDS = '\nword: NAME | NUMBER\nNAME: /[a-z]+/\nNUMBER: /[0-9]+/\nnest: "(" nest ")" | "[" nest "]" | "."'


@picky_lexers
@pytest.mark.parametrize("count", [64, 200])
def test_a_long_branch_is_kept(options, count):
    grammar = Grammar(f'start: "!" | "(" {"word " * count}")"{WORDS}', **options)
    assert accepts(grammar, f"({'a1' * (count // 2)})") and not after(grammar, f"({'a1' * (count // 2)}a")


@picky_lexers
def test_a_long_rule_is_finished_within_its_least_budget(options):
    grammar = Grammar(f"start: {'word ' * 64}{WORDS}", **options)
    assert least_budget(enforcer.compile(grammar, BYTES)) == 65
    assert len(walk(grammar, BYTES, 0, max_tokens=65)) == 64


def test_endless_cheap_ways_do_not_hide_the_one_that_ends():
    rules = [
        'start: "ab" "ab" | r1 r4+ r2',
        'r1: "ab" | /ab?/ r3 r3',
        "r2: ((/[ab]1?/)*)* r1",
        'r3: /[ab]1?/ ")"',
        'r4: "b" | ("b"* start | " ")',
    ]
    assert allowed(after(Grammar("\n".join(rules), lexer="longest"), ""), BYTES) == [ord("a")]


@picky_lexers
@pytest.mark.parametrize("fault", ["NAME NAME", "NAME nest? NUMBER NUMBER", 'NUMBER "1"? NUMBER'])
def test_a_fault_behind_endless_texts_is_found(options, fault):
    grammar = Grammar(f'start: "!" | "<" nest {fault}{WORDS}', **options)
    assert allowed(after(grammar, ""), BYTES) == [ord("!")]
    with pytest.raises(enforcer.ConstraintError, match="unsatisfiable"):
        enforcer.compile(Grammar(f"start: nest {fault}{WORDS}", **options), BYTES)


@pytest.mark.parametrize("fault", ['" " "."\n%ignore / +/', "hidden\nhidden: NAME hidden | /[a-c]/"])
def test_a_terminal_that_is_always_hidden_is_found_behind_endless_texts(fault):
    grammar = Grammar(f'start: "!" | "<" nest {fault}{WORDS}', lexer="longest")
    assert after(grammar, "!") and not after(grammar, "<")


@picky_lexers
def test_a_terminal_may_end_only_at_its_greatest_length(options):
    assert accepts(Grammar('start: "!" | /a{1,200}/ /a+/', **options), "a" * 201)


@picky_lexers
def test_a_partial_character_is_kept_for_any_of_its_completions(options):
    grammar = Grammar(f'start: "è" /[a-z]+/ /[b-z]+/? "a" | "é" word word word word{WORDS}', **options)
    assert accepts(grammar, "éa1a1") and allowed(after(grammar, b"\xc3"), BYTES) == [0xA9]


@pytest.mark.parametrize(
    ("rules", "options", "text"),
    [
        (
            'start: "a;"+ /a*/ s* | /[ab]+/{2} /a*/\ns[suffix=";"]: /[ab ]+/\n%ignore / +/',
            {"syntax": "llguidance"},
            "b a",
        ),
        ('start: /[a-z][a-z0-9]*/ start /a+/ | /a+/ "1" | "ab" "ab"\n%ignore " "', {"lexer": "longest"}, "ab ab"),
        ('start: /1+(?![ab])/ "ab" | /[ab1]{2,3}/ "!"', {"lexer": "longest"}, "1a!"),
        (
            'start: "(" "a" ")" | ":" _NEWLINE _INDENT start _DEDENT\n_NEWLINE: /\\n */\n%ignore /#.*/\n'
            "%declare _INDENT _DEDENT",
            {"lexer": "longest"},
            "(a#b\n)",
        ),
    ],
)
def test_a_way_that_is_only_doubtful_is_kept(rules, options, text):
    assert accepts(Grammar(rules, **options), text)


def test_a_search_past_the_limit_is_an_error_and_no_dead_end():
    grammar = Grammar(f'start: "!" | "(" {"word " * 200}")"{WORDS}', lexer="longest")
    compiled = enforcer.compile(grammar, BYTES, limits=enforcer.Limits(work=200_000))
    with pytest.raises(enforcer.ConstraintError, match=r"search for an ending.*Limits\(work"):
        allowed(compiled.matcher(), BYTES)


@pytest.mark.parametrize("options", [{}, {"lexer": "longest"}, {"syntax": "llguidance"}])
@pytest.mark.parametrize(("body", "length"), [('"a" r{}', 3001), ('"a" r{} "b"', 6001)])
def test_a_budget_needs_little_memory_for_many_rules(options, body, length):
    rules = "".join(f'r{number}: {body.format(number + 1)} | "(" r{number} ")"\n' for number in range(3000))
    compiled = enforcer.compile(Grammar(f'start: r0\n{rules}r3000: "z"', **options), BYTES)
    tracemalloc.start()
    try:
        assert allowed(compiled.matcher(max_tokens=length + 1), BYTES) == [ord("a")]
        assert tracemalloc.get_traced_memory()[1] < 40 << 20  # a cost for each rule at each step would take 72 MB
    finally:
        tracemalloc.stop()
