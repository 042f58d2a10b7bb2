"""Reads the `namespace` tools of /v1/responses. To the model, a tool in one is named `namespace.name`."""

from typing import Any, NamedTuple

from enforcer_server._errors import ApiError

Json = dict[str, Any]

_LONGEST_NAME = 256  # of a namespace, which each of its tools repeats


class Member(NamedTuple):
    namespace: str
    name: str


def full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


class Namespaces:
    """Takes a request's tools out of their namespaces."""

    def __init__(self, tools: list[Json]) -> None:
        self.tools: dict[str, Json] = {}  # by their places in the request
        self.members: dict[str, Member] = {}  # by their full names
        for index, tool in enumerate(tools):
            if tool.get("type") == "namespace":
                self._add(tool, f"tools.{index}")
            else:
                self.tools[f"tools.{index}"] = tool
        self._names = {str(tool.get("name")) for tool in self.tools.values()}
        self._by_short_name: dict[str, list[str]] = {}
        for name, member in self.members.items():
            self._by_short_name.setdefault(member.name, []).append(name)

    def _add(self, group: Json, param: str) -> None:
        namespace, tools = group.get("name"), group.get("tools")
        if not (isinstance(namespace, str) and 0 < len(namespace) <= _LONGEST_NAME and isinstance(tools, list)):
            message = f"a namespace needs a name of up to {_LONGEST_NAME} characters, and a list of tools"
            raise ApiError(f"{param}: {message}", param=param)
        for index, tool in enumerate(tools):
            place = f"{param}.tools.{index}"
            match tool:
                case {"type": "function" | "custom", "name": str(short)}:
                    name = full_name(namespace, short)
                    self.members[name], self.tools[place] = Member(namespace, short), {**tool, "name": name}
                case _:
                    raise ApiError(f"{place}: a namespace holds function and custom tools, with names", param=place)
            if index == 0 and group.get("description"):  # no template has a place of its own for it
                about = f"(The tools of {namespace}: {group['description']})"
                self.tools[place]["description"] = f"{tool.get('description') or ''} {about}".lstrip()

    def choice(self, choice: Any) -> Any:
        """Give each tool that a `tool_choice` names its full name. The namespace is needed only to tell two apart."""
        match choice:
            case {"type": "allowed_tools", "tools": list(tools)}:
                return {**choice, "tools": [*map(self.choice, tools)]}
            case {"name": str(name), "namespace": str(namespace)}:
                return {**choice, "name": full_name(namespace, name)}
            case {"name": str(name)} if name not in self._names and name in self._by_short_name:
                first, *others = self._by_short_name[name]
                if others:
                    message = f"tool_choice: {name!r} may be {first!r} or {others[0]!r}, so give its namespace"
                    raise ApiError(message, param="tool_choice")
                return {**choice, "name": first}
        return choice
