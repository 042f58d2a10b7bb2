"""The constraint for XGrammar's structural tags, which vLLM and SGLang turn tool calls into."""

import re
from typing import Any

from enforcer.constraints.base import Build, Constraint, markers_of
from enforcer.constraints.tags.describe import description_of
from enforcer.constraints.tags.fields import Field
from enforcer.constraints.tags.rules import Place, rule_for
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.languages.describe.description import Description
from enforcer.languages.schema.read.sources import as_json_text, load_json


class StructuralTag(Constraint):
    """Text in the format that a structural tag describes.

    Args:
        tag: A dict or JSON text, with a `format` or with the older `structures` and `triggers`.
        strict: As in `JsonSchema`, for each schema in the tag.

    >>> StructuralTag({"type": "structural_tag", "format": {"type": "any_text"}})
    StructuralTag({"type":"structural_tag","format":{"type":"any_text"}})
    """

    def __init__(self, tag: Any, *, strict: bool = True) -> None:
        tag = tag.model_dump(mode="json", by_alias=True) if hasattr(tag, "model_dump") else tag
        self._key = self._text, self._strict = as_json_text(tag, "the tag"), bool(strict)

    def __repr__(self) -> str:
        return f"StructuralTag({self._text if len(self._text) < 200 else self._text[:197] + '...'})"

    def _description(self, room: int) -> Description:
        root = Field(load_json(self._text, "the tag"), "#")
        return description_of(
            root.get("format") if root.get("structures", None).value is None else _triggered(root), room
        )

    def _rule(self, build: Build) -> Finishable:
        root = Field(load_json(self._text, "the tag"), "#")
        root.get("type", "structural_tag").among(["structural_tag"])
        build.hold(4 * len(self._text))
        markers = markers_of(build.op, build.vocabulary, True)
        place = Place(build.but(markers=markers, takes_special=True, strict=self._strict))
        if root.get("structures", None).value is None:
            root.only(["format"])
            return rule_for(root.get("format"), place)
        root.only(["structures", "triggers"])
        triggered = _triggered(root)
        try:
            return rule_for(triggered, place)
        except ConstraintError as error:
            message = re.sub(
                r"^(#/structures/\d+)/content/json_schema",
                r"\1/schema",
                str(error).replace("#/tags", "#/structures", 1),
            )
            raise ConstraintError(message) from None


def _triggered(root: Field) -> Field:
    """The format that the older `structures` and `triggers` stand for."""
    tags = [_as_tag(structure) for structure in root.get("structures").items(1)]
    return Field({"triggers": root.get("triggers").value, "tags": tags}, "#")


def _as_tag(structure: Field) -> dict[str, Any]:
    structure.only(["begin", "schema", "end"])
    schema = structure.get("schema")
    source = load_json(schema.value, f"{schema.pointer}: the schema") if isinstance(schema.value, str) else schema.value
    return {
        "begin": structure.get("begin").text(),
        "content": {"json_schema": source},
        "end": structure.get("end").text(),
    }
