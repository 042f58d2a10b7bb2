"""The description of a JSON Schema. It says what helps to write a value, and passes over `not`, `if` and their like."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from enforcer.engine.kinds import ALL_KINDS, ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.languages.describe.description import Description, any_of, noted
from enforcer.languages.describe.phrases import LONGEST_PATTERN, amount, clipped, literal, name_of, one_of, qualified
from enforcer.languages.schema.read.document import DECIMAL, Document
from enforcer.languages.schema.read.subschema import INTEGER, QUOTE, Subschema, kinds_of
from enforcer.languages.schema.read.values import freeze

_COPY = "A quote is copied word for word from the text."
_OPTIONAL = "Leave out an optional field that the text does not give."
_NULLABLE = "Write null for a value that the text does not give."

_ANY = "any value"
_DEEPEST_PHRASE = 6
_MOST_STEPS = 100_000
_MOST_INLINE = 6  # alternatives on one line
_MOST_NAMES = 16  # of fields on one line
_BOUNDS = (
    ("minimum", "at least", max),
    ("exclusiveMinimum", "above", max),
    ("maximum", "at most", min),
    ("exclusiveMaximum", "below", min),
)
_LAYOUTS = {"date": "date as YYYY-MM-DD", "time": "time as hh:mm:ss", "date-time": "date-time as YYYY-MM-DDThh:mm:ss"}


class _Value(NamedTuple):
    """All the subschemas that one value is under."""

    schemas: list[Subschema]
    kinds: int
    path: str
    depth: int = 0  # within its line
    chosen: frozenset[int] = frozenset()  # the ids of the unions of which `schemas` has an option already
    layout: tuple[Any, ...] = ()  # each `properties` and union, in the order in which the mask takes their keys

    def all(self, keyword: str) -> list[Any]:
        return [schema.keywords[keyword] for schema in self.schemas if keyword in schema.keywords]

    def size(self, keyword: str, unit: str) -> str:
        return amount(max(self.all(f"min{keyword}"), default=None), min(self.all(f"max{keyword}"), default=None), unit)


class SchemaDescriber:
    def __init__(self, document: Document, room: int) -> None:
        self._root, self._room = document.root, room
        self._raw = {schema: raw for schema, raw, _ in document.subschemas}
        self._told: dict[frozenset[Subschema], str] = {}  # where each object's fields are listed
        self._noted_objects: set[Subschema] = set()  # a model's docstring is given once
        self._steps_left = min(4 * room, _MOST_STEPS)  # unions within unions multiply

    def whole(self, kinds: int = ALL_KINDS) -> Description:
        return self._described([self._root], "", kinds=kinds)

    def _described(
        self, schemas: Iterable[Subschema], path: str, depth: int = 0, kinds: int = ALL_KINDS
    ) -> Description:
        value = _narrowed(_Value([], kinds, path, depth), schemas)
        return self._noted(self._description(value), value.schemas, path)

    def _annotations(self, schemas: Iterable[Subschema], keyword: str) -> list[Any]:
        return [raw[keyword] for schema in schemas if keyword in (raw := self._raw.get(schema, {}))]

    def _texts(self, schemas: Iterable[Subschema], keyword: str) -> list[str]:
        return [text for text in self._annotations(schemas, keyword) if isinstance(text, str)]

    def _noted(self, description: Description, schemas: list[Subschema], path: str) -> Description:
        schemas = [schema for schema in schemas if schema not in self._noted_objects]
        self._noted_objects.update(schema for schema in schemas if "properties" in schema.keywords)
        # Generators make a title of each field's name, and of each class's.
        titles = [t for t in self._texts(schemas, "title") if " " in t and not _letters(path).endswith(_letters(t))]
        return noted(description, self._texts(schemas, "description") or titles)

    def _description(self, value: _Value) -> Description:
        self._steps_left -= 1
        if value.depth > _DEEPEST_PHRASE or self._steps_left < 0:
            return Description("…")
        if (listed := self._listed(value)) is not None:
            room = self._room // 4 if value.path else self._room * 3 // 4
            return Description(one_of(listed, room), advice=(_NULLABLE,) if None in listed and len(listed) > 1 else ())
        is_decimal = value.kinds == NUMBER and self._annotations(value.schemas, DECIMAL)  # its unions count digits
        if (options := _union(value)) and not (is_decimal or (value.kinds & OBJECT and value.all("properties"))):
            return _either([*self._options(value, options)])
        # Keywords for one kind of value show what is meant, even though the others are allowed too.
        kinds = value.kinds if value.kinds != ALL_KINDS else self._meant_kinds(value)
        if not kinds:
            return Description(_ANY if value.kinds else "nothing")
        ways: dict[int, Callable[[_Value], Description]] = {
            STRING: self._string,
            NUMBER: self._number,
            ARRAY: self._array,
            OBJECT: self._object,
        }
        ways |= {BOOLEAN: lambda _: Description("true or false"), NULL: lambda _: Description("null")}
        return _either([way(value) for kind, way in ways.items() if kinds & kind])

    def _meant_kinds(self, value: _Value) -> int:
        signs = {
            OBJECT: ("properties", "patternProperties", "additionalProperties", "required"),
            ARRAY: ("items", "prefixItems", "minItems", "maxItems"),
            STRING: ("pattern", "minLength", "maxLength", "format", QUOTE),
            NUMBER: ("multipleOf", *(keyword for keyword, _, _ in _BOUNDS)),
        }
        return sum(kind for kind, keywords in signs.items() if any(map(value.all, keywords)))

    def _listed(self, value: _Value) -> list[Any] | None:
        """The values of `enum` and `const`, in the order written."""
        lists = [
            self._raw[schema]["enum"] if keyword == "enum" else [self._raw[schema]["const"]]
            for schema in value.schemas
            for keyword in ("enum", "const")
            if keyword in schema.keywords
        ]
        if not lists:
            return None
        common = set.intersection(*({*map(freeze, values)} for values in lists))
        return [item for item in lists[0] if (frozen := freeze(item)) in common and frozen[0] & value.kinds]

    def _options(self, value: _Value, options: list[Subschema]) -> Iterator[Description]:
        value = value._replace(depth=value.depth + 1, chosen=value.chosen | {id(options)})
        for option in options:
            if self._steps_left < 0:
                yield Description("…")
                return
            narrowed = _narrowed(value, [option])
            # The other option of a `Decimal` is the same number, unquoted.
            if narrowed.kinds and not (narrowed.kinds == STRING and DECIMAL in self._raw.get(option, {})):
                own = narrowed.schemas[len(value.schemas) :]
                yield self._noted(self._description(narrowed), own, value.path)

    def _string(self, value: _Value) -> Description:
        formats = self._texts(value.schemas, "format") + self._texts(value.schemas, "x-format")
        is_quote = bool(value.all(QUOTE))
        details = [_LAYOUTS.get(name, clipped(name, 40)) for name in formats if name != "quote"]
        details += [f"matching /{pattern}/" for pattern in value.all("pattern") if len(pattern) <= LONGEST_PATTERN]
        noun = "quote" if is_quote else details.pop(0) if formats and formats[0] in _LAYOUTS else "string"
        what = qualified(noun, *details, value.size("Length", "character"))
        return Description(what, advice=(_COPY,) if is_quote else ())

    def _number(self, value: _Value) -> Description:
        steps = value.all("multipleOf")
        bounds = [f"{words} {literal(pick(found))}" for name, words, pick in _BOUNDS if (found := value.all(name))]
        noun = "integer" if any(kinds & INTEGER for kinds in value.all("type")) else "number"
        return Description(qualified(noun, *bounds, *(f"a multiple of {literal(step)}" for step in steps)))

    def _array(self, value: _Value) -> Description:
        details = value.size("Items", "item"), "no repeats" if any(value.all("uniqueItems")) else ""
        noun = qualified("list", *details)
        firsts = value.all("prefixItems") + [items for items in value.all("items") if isinstance(items, list)]
        others = value.all("additionalItems") + [items for items in value.all("items") if not isinstance(items, list)]
        if firsts:
            return Description(noun, self._items(value.path, firsts, others))
        if not any(schema.keywords for schema in others):
            return Description(noun)
        item = self._described(others, f"{value.path}[]", value.depth + 1)
        return item._replace(what=qualified(f"list of {_plural(item.what)}", *details))

    def _items(self, path: str, firsts: list[list[Subschema]], others: list[Subschema]) -> Iterator[Description]:
        for index in range(max(map(len, firsts))):
            schemas = [items[index] for items in firsts if index < len(items)]
            yield self._described(schemas, f"{path}[{index}]")._replace(label=f"item {index + 1}")
        yield from self._others("any further items are", others, f"{path}[]")

    def _others(self, words: str, schemas: list[Subschema], path: str, kinds: int = ALL_KINDS) -> Iterator[Description]:
        """Describe what has no name of its own in a sentence, since a small model copies any label as a key."""
        if any(schema.keywords for schema in schemas) and all(map(kinds_of, schemas)):
            each = self._described(schemas, path, kinds=kinds)
            yield each._replace(what=f"{words} {_plural(each.what)}")

    def _object(self, value: _Value) -> Description:
        noun = qualified("object", value.size("Properties", "field"))
        keywords = ("properties", "required", "patternProperties", "additionalProperties", "propertyNames")
        shaping = frozenset(s for s in value.schemas if any(map(s.keywords.get, keywords)))
        if not shaping:
            return Description(noun)
        if shaping in self._told:
            return Description(f"object like {self._told[shaping]}")
        self._told[shaping] = value.path or "the outermost one"
        is_map = not (_union(value) or any(value.all(name) for name in keywords if name != "additionalProperties"))
        words = f"{noun} that maps names to"
        maps = self._others(words, value.all("additionalProperties"), f"{value.path}.*") if is_map else iter(())
        return next(maps, Description(noun, self._fields(value)))

    def _declared(self, value: _Value) -> Iterator[Description]:
        required = dict.fromkeys(name for names in value.all("required") for name in names)
        fields: dict[str, list[Subschema]] = {}
        for declared in value.layout:
            for name, schema in declared.items() if isinstance(declared, dict) else ():
                fields.setdefault(name, []).append(schema)
        for name in {**fields, **required}:
            if all(map(kinds_of, schemas := fields.get(name, []))):
                yield self._field(name_of(name), schemas, value.path, is_required=name in required)

    def _fields(self, value: _Value) -> Iterator[Description]:
        options, alone = _union(value), _Value([], OBJECT, value.path)
        is_union_first = options and value.layout[0] is options and any(map(_declares_keys, options))
        if options and is_union_first:
            yield Description("first, one of these", self._options(alone, options))
        yield from _grouped(self._declared(value))
        for patterns in value.all("patternProperties"):
            for pattern, schema in patterns.items():
                words = f"names that match /{clipped(pattern, LONGEST_PATTERN)}/ are mapped to"
                yield from self._others(words, [schema], f"{value.path}.*")
        words = "any further names are mapped to" if value.all("properties") else "names are mapped to"
        yield from self._others(words, value.all("additionalProperties"), f"{value.path}.*")
        yield from self._others("the names are", value.all("propertyNames"), value.path, STRING)
        if options and not is_union_first:
            yield Description("and it is also one of these", self._options(alone, options))

    def _field(self, name: str, schemas: list[Subschema], path: str, *, is_required: bool) -> Description:
        description = self._described(schemas, f"{path}.{name}" if path else name)._replace(label=name)
        if is_required:
            return description
        given = self._annotations(schemas, "default")
        defaults = [f"default {literal(d)}" for d in given if d not in (None, "") and not isinstance(d, list | dict)]
        what = ", ".join([description.what, "optional", *defaults[:1]])
        return description._replace(what=what, advice=(*description.advice, _OPTIONAL))


def as_json(description: Description) -> Description:
    if description.what == _ANY:
        return description._replace(what="JSON")
    is_noun = description.what.startswith(("object", "list", "string", "number", "integer"))
    return description._replace(what=f"a JSON {description.what}" if is_noun else f"JSON that is {description.what}")


def _narrowed(value: _Value, schemas: Iterable[Subschema]) -> _Value:
    """The value under these schemas as well, and under all that their references and `allOf` bring."""
    found, layout = dict.fromkeys(value.schemas), [*value.layout]
    waiting: list[Any] = [*schemas][::-1]
    while waiting:
        if not isinstance(part := waiting.pop(), Subschema):
            layout.append(part)
        elif part not in found:
            found[part] = None
            for name, inner in reversed(part.keywords.items()):
                if name == "allOf":
                    waiting += reversed(inner)
                elif name in ("$ref", "$dynamicRef", "$recursiveRef", "properties", "anyOf", "oneOf"):
                    waiting.append(inner)
    kinds = functools.reduce(operator.and_, map(kinds_of, found), value.kinds)
    return value._replace(schemas=[*found], kinds=kinds, layout=tuple(layout))


def _plural(what: str) -> str:
    return f"[{what}]" if " " in what else f"{what}s" if what.isalpha() else what


def _declares_keys(schema: Subschema) -> bool:
    return any(_narrowed(_Value([], OBJECT, ""), [schema]).all("properties"))


def _union(value: _Value) -> list[Subschema] | None:
    return next((one for one in value.all("anyOf") + value.all("oneOf") if id(one) not in value.chosen), None)


def _either(options: Sequence[Description]) -> Description:
    """Describe alternatives, on one line if that leaves clear whose the parts and the notes are."""
    if len(options) == 1:
        return options[0]
    names = dict.fromkeys(option.what for option in options)
    advice: tuple[str, ...] = (_NULLABLE,) if "null" in names else ()
    detailed = [option for option in options if option.parts or option.note]
    if len(detailed) > 1 or len(names) > _MOST_INLINE:
        return any_of(options)._replace(advice=advice)
    advice += tuple(sentence for option in options for sentence in option.advice)
    between = ", or " if any("," in name for name in names) else " or "
    return (detailed[0] if detailed else Description(""))._replace(what=between.join(names) or "nothing", advice=advice)


def _grouped(fields: Iterable[Description]) -> Iterator[Description]:
    """Put neighbours on one line if they differ only in name, and have neither note nor parts."""
    for shared, run in itertools.groupby(fields, lambda field: field._replace(label="")):
        most = 1 if shared.note or shared.parts else _MOST_NAMES
        while names := [field.label for field in itertools.islice(run, most)]:
            yield shared._replace(label=", ".join(names))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
