"""Constrained decoding on exact token bytes: masks that keep a model's output inside a schema, pattern or grammar."""

import importlib
from typing import TYPE_CHECKING, Any

from enforcer.constraints.base import Constraint
from enforcer.constraints.checked import Checked
from enforcer.constraints.compiler import CompiledConstraint, Stats, compile
from enforcer.constraints.composite import AnyOf, Concat, Reasoning, SpecialToken
from enforcer.constraints.json_schema import JsonSchema, as_constraint
from enforcer.constraints.quote import Quote, Quoted
from enforcer.constraints.texts import Choice, Grammar, Regex
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.errors import ConstraintError, CutShort, Refusal, VocabularyError
from enforcer.engine.matching.batches import fill_masks
from enforcer.engine.matching.matcher import Matcher
from enforcer.engine.runtime.limits import Limits
from enforcer.languages.schema.explain import Explanation
from enforcer.languages.styles import ToolCall

if TYPE_CHECKING:
    from enforcer.constraints.calls.tool_calls import ToolCalls
    from enforcer.constraints.tags.structural_tag import StructuralTag
    from enforcer.constraints.tool_styles import ToolStyle
    from enforcer.hosting.text.pieces import Piece
    from enforcer.hosting.text.stream import TextStream
else:
    # Each brings many modules, which a program that does not use it should not wait for.
    _ON_FIRST_USE = {
        "Piece": "enforcer.hosting.text.pieces",
        "StructuralTag": "enforcer.constraints.tags.structural_tag",
        "TextStream": "enforcer.hosting.text.stream",
        "ToolCalls": "enforcer.constraints.calls.tool_calls",
        "ToolStyle": "enforcer.constraints.tool_styles",
    }

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'enforcer' has no attribute {name!r}")
        return globals().setdefault(name, getattr(importlib.import_module(_ON_FIRST_USE[name]), name))

    def __dir__() -> list[str]:
        return [*{*globals(), *_ON_FIRST_USE}]


__all__ = [
    "AnyOf",
    "Checked",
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
    "Refusal",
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
