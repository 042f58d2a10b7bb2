"""Read a constraint and its options out of a request's fields."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from vllm.exceptions import VLLMValidationError

import enforcer
from enforcer.hosting import is_switched_on, read_constraint
from enforcer_vllm._settings import BUDGET_SETTING

Whitespace = Literal["flexible", "compact", "spaced"]

# Each style writes only whitespace that its pattern matches.
_WHITESPACE_PATTERNS: dict[str, Whitespace] = {"": "compact", " ?": "spaced", "[ ]?": "spaced", r"\s*": "flexible"}
_ARGUMENTS = ("enforcer_json", "enforcer_regex", "enforcer_choice", "enforcer_grammar")
BUDGET = "enforcer_budget"
CALLS = "enforcer_calls"  # set by the plugin, since `structured_outputs` holds only one constraint


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turn a fault in a request into the error that vLLM answers with a 400."""
    try:
        yield
    except ValueError as error:
        # A message may quote a lone surrogate, which no response can carry.
        raise VLLMValidationError(str(error).encode(errors="backslashreplace").decode()) from error
    except RecursionError:
        raise VLLMValidationError("the constraint is nested too deeply") from None


def structured_constraint(params: Any, config: Any) -> enforcer.Constraint:
    """The constraint in a request's `SamplingParams`, under the server's `StructuredOutputsConfig`."""
    answer = _answer_constraint(params.structured_outputs, config)
    if CALLS not in (params.extra_args or ()):
        return answer
    calls: enforcer.Constraint
    match given := json.loads(str(params.extra_args[CALLS])):
        case {"tools": list(tools), "choice": choice, "parallel": parallel}:
            calls = enforcer.ToolCalls(tools, choice=choice, parallel=parallel, strict=False)
        case {"structural_tag": str(tag)}:
            calls = enforcer.StructuralTag(tag, strict=False)
        case dict():
            calls = read_constraint(given)
        case _:
            raise ValueError(f"{CALLS} is the plugin's own argument")
    return enforcer.AnyOf(calls, answer) if given.get("may_answer") else calls


def _answer_constraint(fields: Any, config: Any) -> enforcer.Constraint:
    if fields.structural_tag is not None:
        return enforcer.StructuralTag(fields.structural_tag, strict=False)
    is_json = fields.json is not None or fields.json_object
    return read_constraint(vars(fields), whitespace=_whitespace(fields, config) if is_json else "flexible")


def names_constraint(extra_args: Mapping[str, Any] | None) -> bool:
    return any(name in _ARGUMENTS for name in extra_args or ())


def argument_constraint(params: Any) -> enforcer.Constraint | None:
    """The constraint in a request's `extra_args`, if it has one."""
    ours = (name for name in params.extra_args or () if str(name).startswith("enforcer_"))
    names = [name for name in ours if name not in (BUDGET, CALLS)]
    if not names:
        return None
    if len(names) > 1 or names[0] not in _ARGUMENTS:
        raise ValueError(f"expected one of {', '.join(_ARGUMENTS)}, not {' and '.join(names)}")
    kind, value = names[0].removeprefix("enforcer_"), params.extra_args[names[0]]
    return read_constraint({kind: schema_text(value) if kind == "json" else value})


def asks_for_budget(params: Any) -> bool:
    value = (params.extra_args or {}).get(BUDGET, 0)
    if value not in (0, 1):
        raise ValueError(f"{BUDGET} must be 1 or 0, not {value!r}")
    return bool(value) and not _only_prefills(params)


def wants_budget(params: Any) -> bool:
    """Whether to keep to a budget: as the request says, or else as the server does."""
    if BUDGET in (params.extra_args or ()):
        return asks_for_budget(params)
    return is_switched_on(BUDGET_SETTING) and not _only_prefills(params)


def _only_prefills(params: Any) -> bool:
    """Whether another instance decodes the request. Its `max_tokens` is then the router's 1, and not the client's."""
    transfer = (params.extra_args or {}).get("kv_transfer_params")
    return isinstance(transfer, dict) and bool(transfer.get("do_remote_decode"))


def schema_text(schema: Any) -> str:
    try:
        return schema if isinstance(schema, str) else json.dumps(schema)
    except TypeError as error:
        raise ValueError(f"the schema must be JSON text or plain JSON data: {error}") from None


def _whitespace(fields: Any, config: Any) -> Whitespace:
    pattern = fields.whitespace_pattern
    if pattern is not None and pattern not in _WHITESPACE_PATTERNS:
        raise ValueError(f"whitespace_pattern must be one of {list(_WHITESPACE_PATTERNS)}, not {pattern!r}")
    if fields.disable_any_whitespace or config.disable_any_whitespace:
        return "compact"
    return _WHITESPACE_PATTERNS.get(pattern, "flexible")
