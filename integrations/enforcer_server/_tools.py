"""Reads a request's tools. To the model, a custom tool is a function of one string."""

from typing import Any

import enforcer
from enforcer.hosting import RawInputCalls, read_constraint
from enforcer_server._errors import ApiError
from enforcer_server._requests import ChatRequest

Json = dict[str, Any]


class Tools:
    def __init__(self, request: ChatRequest) -> None:
        self._choice, self._is_parallel = request.tool_choice, request.parallel_tool_calls
        self._grammars: dict[str, enforcer.Constraint] = {}
        self.custom: set[str] = set()
        self.definitions = [self._as_function(tool, f"tools.{index}") for index, tool in enumerate(request.tools)]

    @property
    def may_skip_calls(self) -> bool:
        choice = self._choice
        return (choice if isinstance(choice, str) else _allowed_tools(choice).get("mode")) == "auto"

    def calls(self, style: str | enforcer.ToolStyle, *, has_format: bool) -> enforcer.ToolCalls | None:
        """Those that the reply may make. With a format, that takes the place of the free text of "auto"."""
        choice = self._choice
        allowed = self.definitions if isinstance(choice, str) else _allowed_tools(choice).get("tools")
        if choice == "none" or (self.may_skip_calls and allowed == []):
            return None
        if isinstance(choice, dict):
            choice = _with_functions(choice)
        if has_format and self.may_skip_calls:
            choice = "required" if isinstance(choice, str) else {**choice, "mode": "required"}
        if self._grammars:
            return RawInputCalls(self.definitions, self._grammars, style=style, choice=choice)
        return enforcer.ToolCalls(
            self.definitions, style=style, choice=choice, parallel=self._is_parallel, strict=False
        )

    def _as_function(self, tool: Json, param: str) -> Json:
        if tool.get("type") != "custom" or "input_schema" in tool:  # Anthropic calls a function "custom"
            return tool
        custom = _unnested(tool, "custom")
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
    """Chat puts an object's fields under its type's name, and responses do not."""
    return {**fields, **fields[key]} if isinstance(fields, dict) and isinstance(fields.get(key), dict) else fields


def _allowed_tools(choice: Json) -> Json:
    return _unnested(choice, "allowed_tools") if choice.get("type") == "allowed_tools" else {}


def _with_functions(choice: Json) -> Json:
    """The choice as `ToolCalls` reads it, with names at the top."""
    if choice.get("type") not in ("function", "custom", "allowed_tools"):
        raise ApiError(f"a tool_choice of type {choice.get('type')!r} is not supported", param="tool_choice")
    if not (allowed := _allowed_tools(choice)):
        return dict(_unnested(choice, "custom"))
    listed = allowed.get("tools")
    tools = [_unnested(tool, "custom") for tool in listed] if isinstance(listed, list) else None
    return {"type": "allowed_tools", "mode": allowed.get("mode"), "tools": tools}
