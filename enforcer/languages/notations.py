"""Ways to write a tool's arguments other than JSON, as data: XML parameters, Python's literals and their like.

Every text here is exact, and may name special tokens. Two placeholders can stand in one: GAP and KEY.
"""

from typing import Literal, NamedTuple

from enforcer.engine.kinds import ALL_KINDS, STRING

GAP = "⟨gap⟩"  # a bounded run of whitespace, or none
KEY = "⟨key⟩"  # in the tail of a member: its key again

NOT_STRING = ALL_KINDS & ~STRING


class Wrap(NamedTuple):
    """The text around a value of some kinds. Numbers and words are as in JSON."""

    kinds: int
    head: str
    tail: str
    # Of a string: "raw" is its own characters. With "json" it is a JSON string, and with "python" a literal of
    # Python's; those two bring their own quotes.
    spelling: Literal["raw", "json", "python"] = "raw"
    stops: tuple[str, ...] = ()  # what a raw string may not hold in this wrap, though it may in the first


class Brackets(NamedTuple):
    opening: str = ""
    separator: str = ""
    closing: str = ""


class Notation(NamedTuple):
    """A way to write values: an object is brackets around members, each a key and a wrapped value; an array, items.

    For each kind of value, the first wrap that has it must be able to write them all, so it is never "python".
    """

    keys: tuple[tuple[str, str], ...]  # the ways to write the text before a key, and the text after it
    members: tuple[Wrap, ...]  # after a key
    object_brackets: Brackets = Brackets()
    # How the arrays and objects among the values are written. `items` and `array_brackets` are for "same".
    nested: "Notation | Literal['json', 'same']" = "json"
    items: tuple[Wrap, ...] = ()
    array_brackets: Brackets = Brackets()
    stops: tuple[str, ...] = ()  # what no string may hold, at any depth, since a reader would take it for an end
    words: tuple[tuple[str, str], ...] = ()  # other spellings of true, false and null, such as ("true", "True")
    # A class in `re`, for the keys that the schema does not name. It must lack the characters that stand on either
    # side of a key, but may have a space: such a key never opens or ends with one.
    key_characters: str = "[A-Za-z0-9_]"
    # With "xml" a key has entities, as an attribute does. With "python" it has escapes, the text after it is its quote,
    # and it may have any characters.
    key_spelling: Literal["raw", "xml", "python"] = "raw"
    first_key_characters: str = ""  # a narrower class for the first, if there is one


PYTHON_WORDS = (("true", "True"), ("false", "False"), ("null", "None"))


def _literals(head: str) -> tuple[Wrap, ...]:
    return Wrap(ALL_KINDS, head, "", "json"), Wrap(STRING, head, "", "python")


# What `repr` writes, and JSON too.
PYTHON = Notation(
    keys=((GAP + '"', '"'), (GAP + "'", "'")),
    members=_literals(f"{GAP}:{GAP}"),
    object_brackets=Brackets("{", GAP + ",", GAP + "}"),
    nested="same",
    items=_literals(GAP),
    array_brackets=Brackets("[", GAP + ",", GAP + "]"),
    words=PYTHON_WORDS,
    key_spelling="python",
)
