"""Renders a chat template in Jinja's sandbox, with the filters, globals and tags that transformers gives it."""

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
        ValueError: The template is malformed, or refuses these messages.
    """
    defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
    try:
        return _compiled(template).render(defaults | variables, messages=messages)
    except Exception as error:  # a template is a program, and may fail in any way
        line = f"line {error.lineno}: " if hasattr(error, "lineno") else ""
        raise ValueError(f"{line}{error}") from error


@functools.lru_cache(maxsize=8)
def _compiled(template: str) -> "jinja2.Template":
    # Imported late, since most programs never render a template.
    from enforcer.tools.sandbox import new_environment

    environment = new_environment()
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_refuse, strftime_now=_now)
    return environment.from_string(template)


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
