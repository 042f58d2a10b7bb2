"""Tell a constraint that is wrong from one that is valid but not ours to serve, and pass the second to vLLM."""

import json
import logging
import re
from collections.abc import Callable
from typing import Any

import jsonschema  # type: ignore[import-untyped]

from enforcer_vllm._tags import schemas_in

_LOG = logging.getLogger("vllm.enforcer")

# Refusals that hold for any back end. vLLM's would run such a constraint loosely, or into a dead end.
_WRONG = re.compile("unsatisfiable|cannot spell|nested too deeply|points to|cannot be resolved|refers to itself")
# What differs between two refusals of one kind: quotations, pointers and numbers.
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|#\S*|/\S+|\d+""")
_MOST_KINDS = 256  # clients choose the reasons, so they must not be able to fill the memory or the log
_logged: set[str] = set()


def is_wrong(fields: Any, refusal: ValueError) -> bool:
    """Whether the fault is the constraint's. XGrammar passes over a malformed keyword, so it cannot judge a schema."""
    if _WRONG.search(_reason(refusal)):
        return True
    try:
        schemas = [] if fields.json is None else [json.loads(fields.json)]
        schemas += [] if fields.structural_tag is None else schemas_in(fields.structural_tag)
    except ValueError:
        return True
    return not all(map(_is_schema, schemas))


def hand_on(params: Any, refusal: ValueError, validate: Callable[[Any], None]) -> None:
    """Have vLLM check the request and pick its back end. Raises ValueError with both reasons if none takes it."""
    try:
        validate(params)
    except Exception as error:  # its back ends raise many kinds
        raise with_remark(refusal, f"and vLLM's own back ends refuse it too: {error!s:.300}") from error
    backend, reason = params.structured_outputs._backend, _reason(refusal)
    kind = f"{backend} {_PARTICULARS.sub('', reason)}"[:100]
    if kind not in _logged and len(_logged) < _MOST_KINDS:
        _logged.add(kind)
        _LOG.warning("vLLM's %s serves a request that byte-enforcer does not (logged once): %s", backend, reason)


def with_remark(refusal: ValueError, remark: str) -> ValueError:
    reason = _reason(refusal)
    return ValueError(f"{reason}; {remark}{str(refusal).removeprefix(reason)}")


def _reason(refusal: ValueError) -> str:
    """Give an error's message without the lines that quote the client's grammar."""
    return str(refusal).partition("\n")[0]


def _is_schema(schema: Any) -> bool:
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        return isinstance(schema, bool)
    # A schema that names no draft may still give `items` as a list, which 2019-09 was the last to allow.
    drafts = (jsonschema.Draft202012Validator, jsonschema.Draft201909Validator)
    validators = {jsonschema.validators.validator_for(schema, default=draft) for draft in drafts}
    return any(validator(validator.META_SCHEMA).is_valid(schema) for validator in validators)
