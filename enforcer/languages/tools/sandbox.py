"""The Jinja environment for chat templates, which come with a model and are not trusted."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import Template, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from enforcer.languages.tools.metering import CHARACTERS, METER

_COMPARING_TESTS = ("in", "eq", "equalto", "==", "ne", "!=", "lt", "<", "le", "<=", "gt", ">", "ge", ">=")


class Sandbox(ImmutableSandboxedEnvironment):
    """A Jinja environment whose templates count their work on the current `METER`."""

    intercepted_binops = frozenset({"+", "-", "*", "**", "%"})

    def __init__(self, filters: dict[str, Callable[..., Any]], functions: dict[str, Callable[..., Any]]) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
        self.globals.update(functions, namespace=_namespace, dict=_DictMaker())
        del self.globals["lipsum"]
        every: dict[str, Any] = self.filters | filters
        self.filters = {name: _metered(name, function) for name, function in every.items()}
        self.filters.update(_spend=_spend, _read=_read, _copied=_copied)
        tests: dict[str, Any] = self.tests
        tests.update({name: _metered(name, tests[name]) for name in (*_COMPARING_TESTS, "lower", "upper")})

    def template(self, source: str) -> Template:
        return self.from_string(_Metering().visit(self.parse(source)).set_environment(self))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        METER.get().operate(operator, (left, right))
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if not isinstance(function, Macro | LoopContext):  # whose bodies count for themselves
            method = getattr(function, "__wrapped__", function)  # the sandbox wraps `str.format`
            owner = [method.__self__] if hasattr(method, "__self__") else []
            given = [value for name, value in options.items() if name not in ("_loop_vars", "_block_vars")]
            arguments = tuple(map(_listed, arguments))
            METER.get().operate(getattr(method, "__name__", ""), (*owner, *arguments, *given))
        return super().call(context, function, *arguments, **options)


def _listed(value: Any) -> Any:
    """Run a generator into a list, since it has no size until then."""
    return list(value) if isinstance(value, Iterator) and not isinstance(value, LoopContext) else value


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    skipped = 1 if hasattr(function, "jinja_pass_arg") else 0

    @functools.wraps(function)
    def metered(*arguments: Any, **options: Any) -> Any:
        if name in ("join", "sum"):
            arguments = tuple(map(_listed, arguments))
        METER.get().operate(name, (*arguments[skipped:], *options.values()))
        return function(*arguments, **options)

    return metered


@pass_context  # so that Jinja does not run it while compiling
def _spend(context: Context, steps: int) -> bool:
    METER.get().spend(steps)
    return True


@pass_context
def _read(context: Context, value: Any) -> Any:
    METER.get().read(value)
    return value


@pass_context
def _copied(context: Context, value: Any) -> Any:
    METER.get().spend(len(value) // CHARACTERS)
    return value


class _Metering(NodeTransformer):
    """Makes a template pay for each run of a body, and for the operations that Jinja compiles to plain Python."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For | nodes.Macro | nodes.CallBlock | nodes.Block):
            node.body.insert(0, nodes.ExprStmt(_payment(node), lineno=node.lineno))
        if isinstance(node, nodes.For) and node.test:
            node.test = nodes.And(_payment(node.test), node.test, lineno=node.lineno)
        elif isinstance(node, nodes.Output | nodes.Concat):
            node.nodes = [_filtered("_read", part) for part in node.nodes]
        elif isinstance(node, nodes.Operand) and not (isinstance(node.expr, nodes.Const) and "in" not in node.op):
            node.expr = _filtered("_read", node.expr)
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice):
            return _filtered("_copied", node)
        elif isinstance(node, nodes.Tuple) and node.ctx == "load":  # it may be hashed
            return _filtered("_read", node)
        return node


def _payment(node: nodes.Node) -> nodes.Expr:
    return _filtered("_spend", nodes.Const(1 + _count(node), lineno=node.lineno))


def _count(node: nodes.Node) -> int:
    return sum(1 for _ in node.find_all((nodes.Stmt, nodes.Expr))) // 4


def _filtered(name: str, node: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _GenerationTag(Extension):
    """The tag that marks the assistant's text for training. It writes its body unchanged."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _PublicNamespace(Namespace):
    """A namespace without attributes such as `__html__`, by which it could pose as another kind to Python code."""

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
    """Stands in for `dict`, which would lend a template its unbound methods, and they change their argument."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *pairs: Any, **members: Any) -> dict[Any, Any]:
        return dict(*pairs, **members)
