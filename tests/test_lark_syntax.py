"""Our reading of Lark's syntax against that of Lark's own loader."""

import re
from importlib.resources import files

import lark
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lark.load_grammar import load_grammar

import enforcer
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from enforcer.languages.grammar.dialects.lark import Rules
from enforcer.languages.grammar.dialects.lark_parser import LarkParser
from enforcer.languages.grammar.dialects.lark_patterns import Patterns
from strategies import examples
from support import BYTES, accepts

LONGEST = 2


def ours(text):
    with Operation(ConstraintStore(enforcer.Limits(), Store())) as op:
        definitions, ignored = LarkParser(op, text).source()
        patterns = Patterns(op, text, definitions)
        rules = Rules(op, text, definitions, patterns)
        terminals = {
            name: (one.pattern.value, set(one.pattern.flags), one.pattern.is_string, one.priority)
            for name, one in patterns.named.items()
        }
    bodies = rules.bodies | {
        name: [rules.bodies[name][0] * count for count in range(low, high + 1)]
        for name, (low, high) in rules.repeats.items()
    }
    return terminals, bodies, [name for name, _ in ignored]


def larks(text):
    terminals, rules, ignored = load_grammar(text, "<grammar>", [], False)[0].compile(["start"], "*")
    bodies = {}
    for rule in rules:
        bodies.setdefault(rule.origin.name, []).append([symbol.name for symbol in rule.expansion])
    described = {
        one.name: (one.pattern.value, set(one.pattern.flags), one.pattern.type == "str", one.priority)
        for one in terminals
    }
    return described, bodies, ignored


def sentences(bodies):
    """The short sequences of terminals that `start` derives."""
    found, before = {name: set() for name in bodies}, None
    while before != (before := sum(map(len, found.values()))):
        for name, own in bodies.items():
            for body in own:
                heads = {()}
                for symbol in body:
                    tails = found.get(symbol, {(symbol,)})
                    heads = {head + tail for head in heads for tail in tails if len(head + tail) <= LONGEST}
                found[name] |= heads
    return found.get("start")


def assert_read_as_by_lark(text):
    """We may take a text that Lark refuses."""
    try:
        terminals, bodies, ignored = larks(text)
    except (lark.LarkError, AssertionError, AttributeError, TypeError, ValueError, OSError):
        try:
            ours(text)
        except enforcer.ConstraintError as error:
            assert re.match(r"line \d+, column \d+: ", str(error))
        return
    own_terminals, own_bodies, own_ignored = ours(text)
    assert (own_terminals, own_ignored) == (terminals, ignored)
    assert sentences(own_bodies) == sentences(bodies)


CHARACTERS = [*"ab'/ é", *[r"\\", r"\"", r"\'", r"\n", r"\t", r"\d", r"\.", r"\/", r"\x41", r"\u00e9", r"\U0001f98a"]]
LITERALS = [
    r'"a"',
    r'"A"',
    r'"a"i',
    r'"if"',
    r'"IF"',
    r'"("',
    r'"=="',
    r'"_"',
    r'"é"',
    r'"x1"',
    r'"\x5c\x5c"',
    r"/a/",
    r"/a|bc/",
    r"/[ab]+/i",
    r"/b*?/",
    r'/["\\"]/',
    r'"a".."f"',
]
IN_RULES = ["part", "A", "_B", "INT", "SPACE", "twice{A}", 'twice{"a"}', "twice{twice{part}}"]


def literal(pick):
    mark = pick(['"', "/", "", ""])
    return mark + "".join(pick(CHARACTERS) for _ in range(pick([1, 2, 3]))) + mark if mark else pick(LITERALS)


def body(pick, names, depth=2):
    def part():
        inner = pick(["({})", "[{}]"]).format(body(pick, names, depth - 1)) if depth and pick([0, 0, 1]) else ""
        return (inner or pick([literal(pick), pick(names)])) + pick([*[""] * 9, "? ", "*", "+", "~2", " ~ 0..2", "~0"])

    gap, bar = pick([" ", "\t", " \\\n  "]), pick([" | ", "|", "\n  | ", " // or\n\n  # else\n | ", "\r\n\t| "])
    return bar.join(gap.join(part() for _ in range(pick([0, 1, 1, 1, 2, 2]))) for _ in range(pick([1, 1, 2])))


def grammar(chance):
    pick = chance.choice
    lines = [
        f"{pick(['', '?', '!', '!?'])}start: {body(pick, IN_RULES)}{pick(['', ' -> other'])}",
        f"part{pick(['', '.2'])}: {body(pick, IN_RULES)}",
        f"twice{{x}}: x x | {literal(pick)}",
        f"A{pick(['', '.2', '.-1'])}: {body(pick, ['_B', 'INT', 'DIGIT'], 1)}",
        f"_B: {body(pick, ['DIGIT'], 1)}",
        "%import common (INT, DIGIT, NO_SUCH)",
        pick(["%import common.WS -> SPACE", "%import unicode.WS -> SPACE", "%declare SPACE OTHER"]),
    ]
    chance.shuffle(lines)
    last = [f"%ignore {literal(pick)}", "%ignore A", "// the end", "\r", f"%extend part: {literal(pick)}"]
    last += [f"%{change} {name}: {literal(pick)}" for change in ("extend", "override") for name in ("DIGIT", "A")]
    return pick(["\n", "\r\n", "\n\n  ", " # so\n"]).join(lines + chance.sample(last, pick([0, 1, 2])))


@examples(150)
@given(st.randoms(use_true_random=True))
def test_random_grammars_are_read_as_by_lark(chance):
    assert_read_as_by_lark(grammar(chance))


@examples(150)
@given(st.randoms(use_true_random=True))
def test_a_slip_is_read_as_by_lark_or_has_a_place(chance):
    text, added = grammar(chance), chance.choice(["", *'"/\\|()[]{}:.,?!~%#\n aA1-'])
    offset = chance.randrange(len(text))
    assert_read_as_by_lark(text[:offset] + added + text[offset + chance.randrange(3) :])


@pytest.mark.parametrize("name", ["common", "unicode", "lark", "python"])
def test_larks_own_grammars_have_the_same_terminals(name):
    text = (files("lark") / "grammars" / f"{name}.lark").read_text()
    assert ours(text)[0] == larks(text)[0]


@pytest.mark.parametrize(
    "text",
    [
        'start: INT NUM\n%import common.INT\n%import common.INT -> NUM\nINT: "x"',
        "start: X\n%import common.INT -> X\n%import common.WORD -> X\n%import common.WORD -> Y",
        "start: X\n%import common.INT -> X\n%import common.NO_SUCH -> X",
        'start: /a[\r\n]b/x /a\\\r\nb/x "a\rb"',
        'start: "a"\n\\',
        r"start: A\nA: /[[:alpha:]]/ | /ab?/ | /\pL/ | /\p{Lu}/ | /(?<n>a)/ | /b+/ | /[a&&b]{3}/".replace(r"\n", "\n"),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning:lark")
def test_rare_spellings_are_read_as_by_lark(text):
    assert ours(text)[0] == larks(text)[0]


def test_many_optional_parts_are_not_multiplied_out():
    constraint = enforcer.Grammar("start: " + '"a"? "b"? ' * 20 + '\n%ignore " "')
    assert accepts(constraint, "a b" * 20)
    assert not accepts(constraint, "a b" * 21)


def test_a_template_may_use_itself():
    constraint = enforcer.Grammar('start: nested{"a"}\nnested{x}: x | "(" nested{x} ")"')
    assert accepts(constraint, "((a))")
    assert not accepts(constraint, "((a)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('start: A\nA: "a" B\nB: A', "line 3, column 1: the terminal `B` is recursive"),
        ('start: A\nA: "a" start', "line 2, column 8: `start` has no pattern for a terminal to use"),
        ('start: A\nA: "a" -> b', "line 2, column 8: a terminal can have no alias"),
        ('start: INT\n%import common.INT\n%extend INT: "x" INT', "line 2, column 9: the terminal `INT` is recursive"),
        ('start: "a"\n%ignore', "line 2, column 8: expected a terminal"),
        ("start: A\nA:", "line 2, column 1: the terminal `A` is empty"),
        ('start: "a"\nstart: "b"', "line 2, column 1: `start` is defined twice"),
        ('start: "a"\n%extend x: "b"', "line 2, column 9: `x` has no definition for `%extend` to change"),
        ('start: "a"\n%ignore WS', "line 2, column 1: `WS` is not defined"),
        ('start: "a" ""', "line 1, column 12: a string may not be empty"),
        ('start: "ab".."c"', "line 1, column 8: expected a range from one character up to another"),
        ('start: "a"~3..2', "line 1, column 11: bad repeat"),
        ('start: t{"a", "b"}\nt{x}: x', "line 1, column 8: `t` takes 1 arguments, not 2"),
        ("start: t\nt{x}: x", "line 1, column 8: the template `t` needs arguments"),
        ('start: A40\nA0: "a"\n' + "".join(f"A{n + 1}: A{n} A{n}\n" for n in range(40)), "expands past the limit"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(enforcer.ConstraintError, match=re.escape(message)):
        enforcer.compile(enforcer.Grammar(text), BYTES)
