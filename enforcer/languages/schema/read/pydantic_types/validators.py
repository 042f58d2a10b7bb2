"""Names the checks of a type that no mask can make."""

import functools
from collections.abc import Iterator
from typing import Any

from enforcer.languages.schema.read.pydantic_types.keywords import Core

# Those of pydantic's own validators that look at the machine, or compute, by the start of their names.
_BEYOND_A_MASK = ("PathType.", "PaymentCardNumber.", "import_string", "apply_known_metadata.<locals>.val_func")
_HOOKS = {"post_init": "its hook after `__init__`", "custom_init": "its own `__init__`"}


def unenforced(core: Core) -> Iterator[str]:
    """The checks that this very node makes."""
    kind = core["type"]
    if "unenforced" in core:
        yield core["unenforced"]
    elif kind.startswith("function-"):
        name, module = _name(core["function"]["function"])
        if not module.startswith("pydantic.") or name.startswith(_BEYOND_A_MASK):
            yield "a predicate" if name.endswith(".val_func") else f"the validator `{name.rpartition('<locals>.')[2]}`"
    elif kind == "tagged-union" and callable(core["discriminator"]):
        yield f"the discriminator `{_name(core['discriminator'])[0].rpartition('<locals>.')[2]}`"
    elif kind == "json":
        yield "the JSON inside the string"
    elif kind in ("timedelta", "fraction") and core.get("multiple_of") is not None:
        yield f"multiple_of={core['multiple_of']!r}"
    elif kind in ("model", "dataclass"):
        # pydantic has a hook of its own, for private attributes.
        is_own = _name(getattr(core["cls"], "model_post_init", None))[0] == "init_private_attributes"
        yield from (text for key, text in _HOOKS.items() if core.get(key) and not (is_own and key == "post_init"))


def _name(function: Any) -> tuple[str, str]:
    """A callable's name and its module's."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__name__), getattr(function, "__module__", None) or ""
