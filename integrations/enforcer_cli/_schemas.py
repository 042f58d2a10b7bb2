"""Turns a command's SCHEMA argument and its options into a constraint."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import enforcer
from enforcer.hosting import compile_for_bytes
from enforcer_cli._documents import JSON_SUFFIXES, YAML_SUFFIXES, load_document
from enforcer_cli._errors import at
from enforcer_cli._files import as_json, name_of, read_text
from enforcer_cli._imports import import_named
from enforcer_cli._parts import Parts, Steps
from enforcer_cli._references import ReferencedFiles
from enforcer_cli._table import printable

SCHEMA_HELP = "a JSON or YAML file, FILE#NAME or FILE#/POINTER for a part, MODULE:CLASS, - or a JSON object itself"
_OPTIONS = {
    "key_order": (("required", "schema", "any"), "the order of an object's keys"),
    "extra_keys": (("avoid", "allow"), "undeclared keys, where the schema is silent on them"),
    "whitespace": (("flexible", "compact", "spaced"), "whitespace between JSON's tokens"),
}
_IMPORT = re.compile(r"([^\W\d][\w.]*):([^\W\d][\w.]*)")


class _Unwarned(enforcer.JsonSchema):
    """Gives no warnings, since the commands give their own in terms of files."""

    def _warn(self, message: str) -> None:
        pass


class _Unchecked(_Unwarned):
    """Accepts a schema that has no keyword or lacks its source, so that it can be explained as it stands."""

    def _refuse(self, message: str) -> None:
        pass


class Schema(NamedTuple):
    """A schema that has been read, in the form that `JsonSchema` takes."""

    source: Any  # JSON text, or a type
    registry: dict[str, str]
    shown: Callable[[str], str] = str  # puts the library's pointers in terms of files
    is_part: bool = False  # so that `source` is only a reference to it
    rows: Sequence[enforcer.Explanation] = ()

    def constraint(self, **options: Any) -> enforcer.JsonSchema:
        return _Unwarned(self.source, registry=self.registry, **options)

    def for_bytes(self, limits: enforcer.Limits, **options: Any) -> enforcer.CompiledConstraint:
        """Compile it with no model, and with no source for its quotes."""
        return compile_for_bytes(_Unchecked(self.source, registry=self.registry, strict=False, **options), limits)

    def explained(self, limits: enforcer.Limits, **options: Any) -> "Schema":
        """Compile it, and return a copy that has the `rows` of its explanation."""
        try:
            rows = self.for_bytes(limits, **options).explain()
        except enforcer.ConstraintError as error:
            raise ValueError(self.shown(str(error))) from error
        own_rows = rows[1:] if self.is_part else rows  # the first is the reference to the part
        return self._replace(rows=[row._replace(pointer=self.shown(row.pointer)) for row in own_rows])

    def contents(self) -> Any:
        """Return what a resumed run compares."""
        if isinstance(self.source, str):
            return self.source, self.registry
        import pydantic

        return pydantic.TypeAdapter(self.source).json_schema()


def add_schema_options(parser: argparse.ArgumentParser) -> None:
    for name, (choices, meaning) in _OPTIONS.items():
        parser.add_argument("--" + name.replace("_", "-"), choices=choices, help=f"{meaning} (default: {choices[0]})")


def schema_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _OPTIONS if getattr(arguments, name)}


def read_schema(argument: str, options: dict[str, Any], limits: enforcer.Limits) -> Schema:
    if argument.lstrip().startswith("{"):
        with at("the schema"):
            return _Picker(load_document(argument, ""), None, options, limits).whole()
    file, selector = _split(argument)
    if file.endswith(".py") and os.path.exists(file):
        with at(file):
            return _imported(file, selector, options, limits)
    if file == argument and _is_import(argument):
        module, _, name = argument.partition(":")
        with at(argument):
            return _imported(module, name, options, limits)
    with at(name_of(file)):
        picker = _Picker(load_document(read_text(file), file), file, options, limits)
        return picker.part(selector) if selector else picker.whole()


def _split(argument: str) -> tuple[str, str | None]:
    """Split off the selector. The file is the longest start that exists, since its name may hold `#` or `:`."""
    cuts = [mark.start() for mark in re.finditer("[#:]", argument)]
    for cut in (len(argument), *reversed(cuts)):
        file = argument[:cut]
        if file == "-" or (os.path.exists(file) and not os.path.isdir(file)):
            return file, argument[cut + 1 :] or None
    return argument.partition("#")[0], None


def _is_import(argument: str) -> bool:
    found = _IMPORT.fullmatch(argument)
    suffixes = (*JSON_SUFFIXES, *YAML_SUFFIXES, ".py")  # of a file that is missing
    return bool(found) and not os.path.exists(argument) and not any(p.endswith(suffixes) for p in argument.split(":"))


def _imported(module: str, name: str | None, options: dict[str, Any], limits: enforcer.Limits) -> Schema:
    if not name:
        raise ValueError(f"name a class in it, as in {module}:Person")
    found = import_named(module, name)
    if isinstance(found, dict | list | str | bool):
        document = load_document(found if isinstance(found, str) else as_json(found), "")
        return _Picker(document, None, options, limits).whole()
    return Schema(found, {}).explained(limits, **options)


class _Picker:
    def __init__(self, document: Any, file: str | None, options: dict[str, Any], limits: enforcer.Limits) -> None:
        self._document, self._file, self._options, self._limits = document, file, options, limits
        self._files = ReferencedFiles(document, file if file and os.path.isfile(file) else None)

    def whole(self) -> Schema:
        return self._checked(self._document, ())

    def part(self, selector: str) -> Schema:
        steps, value, is_tool = self._parts().pick(selector)
        return self._checked({**value, "type": "function"} if is_tool else value, steps)

    def _parts(self) -> Parts:
        return Parts(self._document, self._file or "FILE")

    def _checked(self, value: Any, steps: Steps) -> Schema:
        try:
            found, is_arguments = enforcer.JsonSchema.unwrap(value)
        except enforcer.ConstraintError as error:
            raise ValueError(f"{error}{self._parts().offer()}") from None
        if not isinstance(found, dict | bool):
            raise ValueError(f"a schema is an object or a boolean, not {found!r:.60}{self._parts().offer()}")
        is_part = bool(steps) and found is value
        source = self._files.in_place(found, steps) if is_part else self._files.alone(found)
        schema = Schema(as_json(source), self._files.registry(), self._files.shown, is_part)
        rows = (schema := schema.explained(self._limits, **self._options)).rows
        # A tool's arguments are at least an object, unless their keys show them to be data.
        is_object = is_arguments and not any(row.detail.startswith("unknown keyword") for row in rows)
        if found not in ({}, True) and not is_object and rows and rows[-1].pointer == "#":
            raise ValueError(f"it constrains nothing, so any JSON would pass{self._parts().offer() or _advice(rows)}")
        if is_arguments and isinstance(source, dict) and source.get("type", source.get("type_")) is None:
            source = {"type": "object"} | {key: item for key, item in source.items() if key != "type"}
            return schema._replace(source=as_json(source)).explained(self._limits, **self._options)
        return schema


def _advice(rows: Sequence[enforcer.Explanation]) -> str:
    for row in rows:
        if "did you mean `" in row.detail and row.pointer.count("/") == 1:
            return f": {printable(row.pointer)}: {row.detail} If it is data, it goes after the schema"
    return ". If it is data, it goes after the schema; to allow any JSON, write {}"
