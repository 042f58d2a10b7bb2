"""The Jinja environment for chat templates, which come with a model and are not trusted."""

from typing import Any

from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace


def new_environment() -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.globals.update(namespace=_namespace, dict=_DictMaker())
    return environment


class _GenerationTag(Extension):
    """It marks the assistant's text for training, and writes its body unchanged."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _PublicNamespace(Namespace):
    """With attributes such as `__html__`, a template's object could pose as another kind to Python code."""

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace may not have the attribute {name!r}")
        super().__setitem__(name, value)


def _namespace(*pairs: Any, **attributes: Any) -> Namespace:
    made = _PublicNamespace()
    for name, value in dict(*pairs, **attributes).items():
        made[name] = value
    return made


class _DictMaker:
    """The type itself would lend a template its unbound methods, which change their argument."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *pairs: Any, **members: Any) -> dict[Any, Any]:
        return dict(*pairs, **members)
