"""Reads a request's tools. To the model, a custom tool is a function of one string."""

from typing import Any

import enforcer
from enforcer.hosting import RawInputCalls, is_function, read_constraint, unwrap_tool
from enforcer_server._errors import ApiError
from enforcer_server._requests import ChatRequest

Json = dict[str, Any]


class Tools:
    def __init__(self, request: ChatRequest) -> None:
        self._choice, self._is_parallel = request.tool_choice, request.parallel_tool_calls
        self._grammars: dict[str, enforcer.Constraint] = {}
        self.custom: set[str] = set()
        self.definitions = [self._as_function(tool, f"tools.{index}") for index, tool in enumerate(request.tools)]
        self._allowed = _allowed_tools(self._choice, self.definitions)
        self.may_skip_calls = self._allowed.get("mode") == "auto"

    def calls(self, style: str | enforcer.ToolStyle, *, has_format: bool) -> enforcer.ToolCalls | None:
        """Return the calls that the reply may make. A format takes the place of the free text of "auto"."""
        choice = self._choice
        if choice == "none" or (self.may_skip_calls and self._allowed.get("tools") == []):
            return None
        if isinstance(choice, dict) and choice.get("type") not in ("function", "custom", "allowed_tools"):
            raise ApiError(f"a tool_choice of type {choice.get('type')!r} is not supported", param="tool_choice")
        if has_format and self.may_skip_calls:
            required = {"type": "allowed_tools", "mode": "required", "tools": self._allowed.get("tools")}
            choice = "required" if isinstance(choice, str) else required
        if self._grammars:
            return RawInputCalls(self.definitions, self._grammars, style=style, choice=choice)
        return enforcer.ToolCalls(
            self.definitions, style=style, choice=choice, parallel=self._is_parallel, strict=False
        )

    def _as_function(self, tool: Json, param: str) -> Json:
        if is_function(tool) or tool["type"] != "custom":
            return tool
        custom = unwrap_tool(tool)
        if not isinstance(name := custom.get("name"), str):
            raise ApiError(f"{param}: a custom tool needs a name", param=param)
        self.custom.add(name)
        text = {"type": "string"}
        match _unnested(custom.get("format") or {"type": "text"}, "grammar"):
            case {"type": "text"}:
                pass
            case {"type": "grammar", "syntax": "lark" | "regex" as syntax, "definition": str(definition)}:
                self._grammars[name] = read_constraint({"regex" if syntax == "regex" else "grammar": definition})
                text["description"] = f"Text in this {'regex' if syntax == 'regex' else 'grammar'}: {definition}"
            case _:
                message = "a format is text, or a grammar with a definition and a syntax of 'lark' or 'regex'"
                raise ApiError(f"{param}: {message}", param=param)
        parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
        function = {"name": name, "description": custom.get("description") or "", "parameters": parameters}
        return {"type": "function", "function": function}


def _unnested(fields: Any, key: str) -> Any:
    """Lift the fields that chat puts under their type's name, and responses do not."""
    return {**fields, **fields[key]} if isinstance(fields, dict) and isinstance(fields.get(key), dict) else fields


def _allowed_tools(choice: str | Json, tools: list[Json]) -> Json:
    """Return a choice's `mode` and `tools`. The choice of one tool has neither."""
    if isinstance(choice, str):
        return {"mode": choice, "tools": tools}
    return _unnested(choice, "allowed_tools") if choice.get("type") == "allowed_tools" else {}
