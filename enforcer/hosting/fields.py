"""Reads the constraint that a request asks for."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from enforcer.constraints.base import Constraint
from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.texts import Choice, Grammar, Regex

_KINDS = ("json", "json_object", "regex", "choice", "grammar")
# At the start of a line, since a Lark grammar may hold `::=` in a string or a comment.
_GBNF_RULE = re.compile(r"(?:\A\ufeff?|[\r\n])[ \t]*[\w-]+\s*::=")


def read_constraint(
    fields: Mapping[str, Any], *, whitespace: Literal["flexible", "compact", "spaced"] = "flexible"
) -> Constraint:
    """The constraint in the one of `json`, `json_object`, `regex`, `choice` and `grammar` that is set.

    Other keys are the host's, and are passed over. A grammar is GBNF if a line opens with `name ::=`. Any other is
    Lark as vLLM's back ends read it, or as Lark itself does if they cannot. A schema is read with `strict=False`.

    >>> read_constraint({"json": None, "grammar": 'root ::= "a"'})
    Grammar('root ::= "a"', syntax='gbnf')
    """
    fields = {**fields, "json_object": fields.get("json_object") or None}
    match [(kind, fields[kind]) for kind in _KINDS if fields.get(kind) is not None]:
        case [("json", schema)]:
            return JsonSchema(schema, whitespace=whitespace, strict=False)
        case [("json_object", _)]:
            return JsonSchema({"type": "object"}, whitespace=whitespace)
        case [("regex", pattern)]:
            return Regex(pattern)
        case [("choice", texts)]:
            return Choice(texts)
        case [("grammar", text)]:
            is_gbnf = isinstance(text, str) and _GBNF_RULE.search(text)
            return Grammar(text, syntax="gbnf") if is_gbnf else Grammar.in_hosts_lark(text)
        case given:
            found = " and ".join(kind for kind, _ in given) or "no constraint"
            raise ValueError(f"expected exactly one of {', '.join(_KINDS)}, and found {found}")
