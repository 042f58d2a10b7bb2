"""Constrained decoding on exact token bytes: masks that keep a model's output inside a schema, pattern or grammar."""

import importlib
from typing import TYPE_CHECKING, Any

from enforcer.compiler import CompiledConstraint, Stats, compile
from enforcer.constraints.base import Constraint
from enforcer.constraints.composite import AnyOf, Concat, Reasoning, SpecialToken
from enforcer.constraints.json_schema import JsonSchema, as_constraint
from enforcer.constraints.quote import Quote, Quoted
from enforcer.constraints.texts import Choice, Grammar, Regex
from enforcer.errors import ConstraintError, CutShort, VocabularyError
from enforcer.matching.batches import fill_masks
from enforcer.matching.matcher import Matcher
from enforcer.runtime.limits import Limits
from enforcer.schema.explain import Explanation
from enforcer.styles import ToolStyle
from enforcer.text.pieces import Piece
from enforcer.text.stream import TextStream
from enforcer.vocabulary.vocabulary import Vocabulary

if TYPE_CHECKING:
    from enforcer.constraints.tools import ToolCall, ToolCalls
    from enforcer.tools.structural_tag import StructuralTag
else:
    _ON_FIRST_USE = {
        "StructuralTag": "enforcer.tools.structural_tag",
        "ToolCall": "enforcer.constraints.tools",
        "ToolCalls": "enforcer.constraints.tools",
    }

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'enforcer' has no attribute {name!r}")
        return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)

    def __dir__() -> list[str]:
        return [*globals(), *_ON_FIRST_USE]


__all__ = [
    "AnyOf",
    "Choice",
    "CompiledConstraint",
    "Concat",
    "Constraint",
    "ConstraintError",
    "CutShort",
    "Explanation",
    "Grammar",
    "JsonSchema",
    "Limits",
    "Matcher",
    "Piece",
    "Quote",
    "Quoted",
    "Reasoning",
    "Regex",
    "SpecialToken",
    "Stats",
    "StructuralTag",
    "TextStream",
    "ToolCall",
    "ToolCalls",
    "ToolStyle",
    "Vocabulary",
    "VocabularyError",
    "as_constraint",
    "compile",
    "fill_masks",
]
