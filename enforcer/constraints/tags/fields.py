"""One value of a structural tag, with its JSON Pointer for when it is not what it should be."""

import difflib
from collections.abc import Collection
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.languages.pointers import pointer_to

_REQUIRED: Any = object()


class Field(NamedTuple):
    value: Any
    pointer: str

    def error(self, reason: str) -> ConstraintError:
        return ConstraintError(f"{self.pointer}: {reason}")

    def expect(self, kinds: Collection[type], wanted: str) -> Any:
        if type(self.value) not in kinds:
            raise self.error(f"must be {wanted}, not {'null' if self.value is None else repr(self.value)[:60]}")
        return self.value

    def get(self, name: str, default: Any = _REQUIRED) -> "Field":
        """Get a member of an object. Null is as if it were left out."""
        value = self.expect([dict], "an object").get(name)
        if value is None and default is _REQUIRED:
            raise self.error(f"`{name}` is missing")
        return Field(default if value is None else value, f"{self.pointer}/{name}")

    def only(self, names: Collection[str]) -> None:
        """Refuse any other field: an unknown one may ask for something, so it cannot be passed over."""
        for name, value in self.expect([dict], "an object").items():
            if name not in names and name != "type" and value is not None:
                hint = "".join(f"; did you mean `{match}`?" for match in difflib.get_close_matches(name, names, 1))
                raise ConstraintError(f"{pointer_to(self.pointer, name)}: unknown field{hint}")

    def items(self, least: int = 0) -> list["Field"]:
        if len(self.expect([list], "an array")) < least:
            raise self.error("must not be empty")
        return [Field(item, f"{self.pointer}/{index}") for index, item in enumerate(self.value)]

    def text(self) -> str:
        text: str = self.expect([str], "a string")
        return text

    def word(self) -> str:
        if not self.text():
            raise self.error("must not be empty")
        return self.text()

    def words(self) -> list[str]:
        return [item.word() for item in self.items()]

    def flag(self) -> bool:
        flag: bool = self.expect([bool], "true or false")
        return flag

    def number(self, least: int = 0) -> int:
        count: int = self.expect([int], "a whole number")
        if count < least:
            raise self.error(f"must be at least {least}, not {count}")
        return count

    def limit(self, least: int = 0) -> int | None:
        return None if self.value is None else self.number(least)

    def among(self, options: Collection[str]) -> str:
        if self.text() not in options:
            raise self.error(f"{self.value[:60]!r} is not one of {', '.join(options)}")
        return self.text()
