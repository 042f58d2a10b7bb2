"""What became of each keyword of a schema."""

import contextlib
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ARRAY, KINDS, NUMBER, OBJECT, STRING
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.languages.schema.algebra.numbers import MOST_DIGITS
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.read.dialects import PROPER_NAMES, Translation
from enforcer.languages.schema.read.document import ASKING_NOTHING, READERS, UNENFORCED, Document
from enforcer.languages.schema.read.formats import FORMATS
from enforcer.languages.schema.read.mistakes import is_idle, keyword_like
from enforcer.languages.schema.read.references import Draft
from enforcer.languages.schema.read.subschema import INTEGER, QUOTE, Subschema
from enforcer.languages.schema.rules.keys import MOST_OVERLAPPING_PATTERNS, Keys

_MOST_NODES = 5000  # looked at for combinations that went past the limit
_NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_NO_ESCAPES = "printable ASCII is not escaped"
_NEGATING = ("not", "if", "oneOf")
_DIALECT_MARKS = ("\\d", "\\w", "\\s", "\\b", "\\D", "\\W", "\\S", "\\B", ".", "$")
# Keywords that have no list of ways to fail them, or only a partial one.
_HARD_TO_FAIL = ("format", QUOTE, "uniqueItems", "unevaluatedItems", "unevaluatedProperties")


class Explanation(NamedTuple):
    """One keyword: where it is, what became of it, and how or why."""

    pointer: str
    status: Literal["enforced", "narrowed", "annotation"]
    detail: str = ""


def explain(store: ConstraintStore, document: Document, root: Node) -> list[Explanation]:
    # The limit on work ends the visit, as _MOST_NODES does.
    with contextlib.suppress(ConstraintError), Operation(store) as op:
        _visit(op, root)
    found: list[Explanation] = []
    for schema, raw, scope in document.subschemas:
        draft = scope.draft
        if schema not in document.translations:
            found += (_keyword(root, schema, raw, draft, name) for name in raw)
        elif schema not in document.or_null:  # its first option stands for it
            translation = document.translations[schema]
            found += (_translated_keyword(root, schema, translation, draft, key) for key in translation.written)
    if found and is_idle(document.root):
        found.append(Explanation("#", "annotation", "the schema constrains nothing"))
    return found


def _keyword(root: Node, schema: Subschema, raw: dict[str, Any], draft: Draft, name: str) -> Explanation:
    if draft.lone_ref and "$ref" in raw and name in READERS and name != "$ref":
        reason: str | None = "before draft 2019-09, the keywords beside `$ref` have no effect"
    else:
        reason = _why_annotation(schema, name, raw[name])
    if reason is not None:
        return Explanation(schema.pointer(name), "annotation", reason)
    how = "; ".join(_narrowings(root, schema, name, raw[name]))
    return Explanation(schema.pointer(name), "narrowed" if how else "enforced", how)


def _translated_keyword(root: Node, schema: Subschema, translation: Translation, draft: Draft, key: str) -> Explanation:
    name, note = PROPER_NAMES.get(key, key), translation.notes.get(key, "")
    if key in translation.applied:
        return Explanation(schema.pointer(key), "enforced", note)
    keywords = translation.keywords
    if name in keywords and (translation.written[key] is not None or keywords[name] in (None, "null")):
        _, status, detail = _keyword(root, schema, keywords, draft, name)
        return Explanation(schema.pointer(key), status, "; ".join(filter(None, [note, detail])))
    return Explanation(schema.pointer(key), "annotation", note or _why_annotation(schema, key, None) or "")


def _visit(op: Operation, root: Node) -> None:
    """Make the shapes that are otherwise made on demand, to learn where there were too many."""
    seen, queue = {root}, deque([root])
    while queue and len(seen) < _MOST_NODES:
        node = queue.popleft()
        shapes = {kind: node.shapes(op, kind) for kind in KINDS}
        parts: list[Sequence[Subschema]] = []
        for shape in shapes[OBJECT]:
            parts += (shape.schemas_for(op, name) for name in shape.names())
            parts += (key_class.schemas for key_class in Keys(op, shape, root.nodes).classes(op, patterns_only=False))
        for shape in shapes[ARRAY]:
            parts += map(shape.schemas_at, range(1 + shape.prefix_length()))
        fresh = [part for part in dict.fromkeys(root.nodes.node(op, part) for part in parts) if part not in seen]
        seen.update(fresh)
        queue += fresh


def _why_annotation(schema: Subschema, name: str, value: Any) -> str | None:
    keywords = schema.keywords
    if name not in READERS:
        if name == UNENFORCED and isinstance(value, list):
            return f"not enforced, so `parse` may raise: {', '.join(map(str, value))}"
        if name in ASKING_NOTHING:
            return ""
        meant = keyword_like(name)
        return f"unknown keyword; did you mean `{meant}`?" if meant else "unknown keyword"
    if name in _NEEDS and _NEEDS[name] not in keywords and name in keywords:
        return f"it has no effect without `{_NEEDS[name]}`"
    if name in keywords:
        return None
    if name == "format" and value == "quote":
        return None if QUOTE in keywords else "there is no `source` to quote"
    if name == "format":
        return f"unknown format {value!r}"
    return "it has no effect unless `items` is an array" if name == "additionalItems" else None


def _narrowings(root: Node, schema: Subschema, name: str, value: Any) -> list[str]:
    style, keywords, found = root.nodes.style, schema.keywords, []
    if name == "type" and keywords[name] & NUMBER:
        spelling = "no point or exponent" if keywords[name] & INTEGER else f"{MOST_DIGITS} after it"
        found.append(f"at most {MOST_DIGITS} digits before the point, and {spelling}")
    elif name == "format" and value in FORMATS:
        found += filter(None, [FORMATS[value].narrowing])
    elif name == "format" and value == "quote":
        ends = ", and opens and closes at word boundaries" if keywords[QUOTE].whole_words else ""
        found.append(f"a span of the source that is not empty, has no whitespace at either end{ends}")
    elif name in ("pattern", "patternProperties"):
        patterns = [value] if name == "pattern" else list(value)
        if any(mark in pattern.replace("\\.", "") for pattern in patterns for mark in _DIALECT_MARKS):
            found.append("where ECMA-262 and Python disagree on a character, only what both accept")
        if len(patterns) > MOST_OVERLAPPING_PATTERNS:
            found.append("an undeclared key matches at most two of the patterns")
    elif name == "properties":
        if style.key_order == "schema" and len(value) > 1:
            found.append("keys come in this order")
        elif style.key_order == "required" and any(key in keywords.get("required", ()) for key in [*value][:-1]):
            found.append("a key comes after the required keys before it")
        if style.extra_keys == "avoid" and not keywords.keys() & {"additionalProperties", "unevaluatedProperties"}:
            found.append("no undeclared keys, unless the schema needs them")
    elif name in _NEGATING and (hard := _hard_to_fail(keywords[name])):
        found.append(f"a value must fail a subschema plainly, and not by `{hard}` alone")
    if _is_written_plainly(root, schema, name, value):
        found.append(_NO_ESCAPES)
    if (schema.place, name) in root.nodes.cuts:
        found.append("there are too many combinations of branches, and only the first are kept")
    return found


def _is_written_plainly(root: Node, schema: Subschema, name: str, value: Any) -> bool:
    if name in ("enum", "const"):
        return STRING in schema.keywords[name]
    if not root.nodes.alphabet.can_write_any_json:
        return False
    if name == "type":
        return root.nodes.style.plain_ascii and bool(schema.keywords[name] & (STRING | OBJECT))
    return name == "pattern" or (name == "format" and (value in FORMATS or value == "quote"))


def narrowed_negation(document: Document) -> str | None:
    """A keyword that some negation in the document cannot fully use."""
    keywords = (schema.keywords for schema, _, _ in document.subschemas)
    return _hard_to_fail([own[name] for own in keywords for name in _NEGATING if name in own])


def _hard_to_fail(start: Any) -> str | None:
    stack, seen = [start], set()
    while stack:
        item = stack.pop()
        if isinstance(item, list | dict):
            stack += item.values() if isinstance(item, dict) else item
        elif isinstance(item, Subschema) and item not in seen:
            seen.add(item)
            for name in (*item.foreign, *filter(item.keywords.__contains__, _HARD_TO_FAIL)):
                return name
            stack += item.keywords.values()
    return None
