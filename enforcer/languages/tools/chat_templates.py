"""Renders a chat template in Jinja's sandbox, with the filters, globals and tags that transformers gives it."""

import contextvars
import datetime
import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


def render_chat(template: str, messages: Sequence[Mapping[str, Any]], **variables: Any) -> str:
    """The text of a conversation, for a host that has the template's source and no tokenizer to apply it.

    Args:
        variables: Plain data for the template, such as `tools`, `add_generation_prompt` and `bos_token`.

    Raises:
        ValueError: The template is malformed, refuses these messages, or takes far more work than they call for.
    """
    # Imported late, since most programs never render a template.
    from enforcer.languages.tools.metering import METER, Meter

    defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
    variables, context = defaults | variables | {"messages": messages}, contextvars.copy_context()
    try:
        compiled = _compiled(template)
        context.run(METER.set, Meter(variables, len(messages)))
        return context.run(compiled.render, variables)
    except Exception as error:  # a template is a program, and may fail in any way
        line = f"line {error.lineno}: " if hasattr(error, "lineno") else ""
        raise ValueError(f"{line}{error}") from error


@functools.lru_cache(maxsize=8)
def _compiled(template: str) -> "jinja2.Template":
    from enforcer.languages.tools.sandbox import Sandbox

    return Sandbox({"tojson": _to_json}, {"raise_exception": _refuse, "strftime_now": _now}).template(template)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter sorts keys, and escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _refuse(message: str) -> None:
    raise ValueError(message)


def _now(pattern: str) -> str:
    return datetime.datetime.now().strftime(pattern)
