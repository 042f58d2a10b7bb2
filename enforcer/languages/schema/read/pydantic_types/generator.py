"""A JSON Schema that is as strict as pydantic's validator, which pydantic's own is not."""

import zoneinfo
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from enforcer.languages.schema.read.document import UNENFORCED
from enforcer.languages.schema.read.formats import FORMATS
from enforcer.languages.schema.read.pydantic_types import numbers, texts, times
from enforcer.languages.schema.read.pydantic_types.keywords import BOUNDS, Core, Schema, also, matching, tighten
from enforcer.languages.schema.read.pydantic_types.limits import LENGTHS, encoding_of, moved_in
from enforcer.languages.schema.read.pydantic_types.numbers import REAL, UNSIGNED, WHOLE, number_text
from enforcer.languages.schema.read.pydantic_types.patterns import with_pattern
from enforcer.languages.schema.read.pydantic_types.texts import PATTERNS, base64_pattern, encoded_lengths
from enforcer.languages.schema.read.pydantic_types.validators import unenforced

_DOUBLE_DIGITS = 15
# pydantic forgives a float 1e-9 in `multiple_of`, and past this size rounding alone can exceed that.
_LARGEST_MULTIPLE = 4_000_000

_KEYWORDS = {**BOUNDS, "multiple_of": "multipleOf"}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
_LAST_OF_WIDTH = r"\x7f", r"\u07ff", r"\uffff"  # the last characters of one, two and three bytes
_UNCHANGED_BY = {"to_lower": r"\P{Changes_When_Lowercased}*", "to_upper": r"\P{Changes_When_Uppercased}*"}


def _limited(schema: Schema, name: str, limit: Any) -> Schema:
    """A schema with one of pydantic's limits, for whichever kinds of value it has."""
    schema = {**schema}
    if name not in LENGTHS:
        extra: Schema = {"type": "number", _KEYWORDS[name]: limit}
    elif schema.get("format") in ("base64", "base64url"):
        least, most = (limit, None) if name == "min_length" else (None, limit)
        extra = {"anyOf": encoded_lengths(least, most, 3, 4)}
    else:
        for kind, size in _SIZES.items():
            if schema.get("type") == kind or not isinstance(schema.get("type"), str):
                tighten(schema, name[:3] + size, limit)
        return schema if "type" in schema else {**schema, "type": [*_SIZES]}  # nothing else has a length
    return {**schema, "allOf": [*schema.get("allOf", ()), extra]}


def _place(parent: Schema, path: list[str | int], value: Schema, is_required: bool) -> None:
    """Puts a field where its `AliasPath` looks for it."""
    step, *rest = path
    if isinstance(step, str):
        parent["type"] = "object"
        child = parent.setdefault("properties", {}).setdefault(step, {})
        if is_required and step not in parent.setdefault("required", []):
            parent["required"].append(step)
    else:
        parent["type"] = "array"
        if is_required:
            parent["minItems"] = max(parent.get("minItems", 0), step + 1 if step >= 0 else -step)
        if step < 0:
            # No keyword counts from the end, so every item has to fit.
            child = parent.setdefault("allOf", [{"items": {}}])[0]["items"]
        else:
            items = parent.setdefault("prefixItems", [])
            items += [{} for _ in range(step + 1 - len(items))]
            child = items[step]
    if rest:
        _place(child, rest, value, is_required)
    else:
        child.setdefault("allOf", []).append(value)


class ValidatorSchema(GenerateJsonSchema):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._core_definitions: dict[str, Core] = {}

    def definitions_schema(self, schema: Core) -> Schema:
        self._core_definitions |= {core["ref"]: core for core in schema["definitions"]}
        # A key type is needed in full, so enums and numbers go before the models that may use them.
        ordered = sorted(schema["definitions"], key=lambda core: core["type"] not in ("enum", "int", "float"))
        schema = {**schema, "definitions": ordered}
        return super().definitions_schema(schema)

    def generate_inner(self, schema: Core) -> Schema:
        result = super().generate_inner(moved_in(schema, self._core_definitions))
        # Types and annotations add these keywords after the methods below have run.
        found = self._resolved(result) if "ref" in schema else result
        self._enforce_format(found)
        if checks := [*unenforced(schema)]:
            found[UNENFORCED] = [*dict.fromkeys([*found.get(UNENFORCED, ()), *checks])]
        return result

    def chain_schema(self, schema: Core) -> Schema:
        result = super().chain_schema(schema)
        match schema.get("late_limit"):
            case ("pattern", pattern):
                return with_pattern({**result}, pattern, self._config.regex_engine)
            case (name, limit):
                return _limited(result, name, limit)
        return result

    def _resolved(self, schema: Schema) -> Schema:
        while (name := self.json_to_defs_refs.get(schema.get("$ref", ""))) in self.definitions:
            schema = self.definitions[name]
        return schema

    def _enforce_format(self, found: Schema) -> None:
        name = found.get("format")
        if name in PATTERNS:
            also(found, PATTERNS[name])
        elif name == "zoneinfo":
            found["enum"] = sorted(zoneinfo.available_timezones())

    def function_after_schema(self, schema: Core) -> Schema:
        result = super().function_after_schema(schema)
        if (name := encoding_of(schema)) in ("base64", "base64url"):
            is_text = schema["function"]["function"].__name__ == "decode_str"
            encoded = base64_pattern("+/" if name == "base64" else "-_", is_text=is_text)
            return also({**result, "format": name}, rf"{encoded}\n?")  # older versions dump a final newline
        return result

    def str_schema(self, schema: Core) -> Schema:
        result = super().str_schema(schema)
        result.pop("pattern", None)
        for name in schema.get("beside_config", ()):
            if (limit := getattr(self._config, f"str_{name}")) is not None:
                result = _limited(result, name, limit)
        for pattern in filter(None, [schema.get("pattern"), *schema.get("late_patterns", ())]):
            with_pattern(result, pattern, schema.get("regex_engine", self._config.regex_engine))
        for change, unchanged in _UNCHANGED_BY.items():
            if "late_patterns" in schema and schema.get(change, getattr(self._config, f"str_{change}")):
                also(result, unchanged)  # those patterns see the changed string
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if strips and (result.get("minLength") or "pattern" in result):
            # The limits apply to what is left after stripping.
            also(result, r"[^\s\x85](?:(?:[\s\S]|[\x1c-\x1f\x85\ufeff])*[^\s\x85])?|")
        return also(result, r"[\x00-\x7f]*") if schema.get("ascii_only") else result

    def tuple_schema(self, schema: Core) -> Schema:
        # pydantic's own puts these in place of the count of a tuple's items.
        bare: Core = {key: value for key, value in schema.items() if key not in LENGTHS}
        result = super().tuple_schema(bare)
        for name in filter(schema.__contains__, LENGTHS):
            result = _limited(result, name, schema[name])
        return result

    def bytes_schema(self, schema: Core) -> Schema:
        result = super().bytes_schema(schema)
        encoding = self._config.config_dict.get("val_json_bytes", "utf8")
        least, most = result.get("minLength"), result.get("maxLength")
        if encoding == "utf8":
            if most is not None:  # the limit counts bytes, and the keyword characters
                widths = enumerate(_LAST_OF_WIDTH, 2)
                too_long = [{"pattern": rf"[^\x00-{last}]", "minLength": most // size + 1} for size, last in widths]
                result["not"] = {"anyOf": too_long}
            return result
        size, width = (1, 2) if encoding == "hex" else (3, 4)
        result = matching("(?:[0-9A-Fa-f]{2})*" if encoding == "hex" else base64_pattern("-_"))
        if least or most is not None:
            result["anyOf"] = encoded_lengths(least, most, size, width)
        return result

    def float_schema(self, schema: Core) -> Schema:
        result = super().float_schema(schema)
        if step := result.get("multipleOf"):
            largest = 10**_DOUBLE_DIGITS if step == int(step) else _LARGEST_MULTIPLE
            if all(abs(result.get(keyword, 0)) < largest for keyword in BOUNDS.values()):
                result = {"minimum": -largest, "maximum": largest, **result}
        return result

    def decimal_schema(self, schema: Core) -> Schema:
        return numbers.decimal_schema(schema)

    def fraction_schema(self, schema: Core) -> Schema:
        bounds = {k: float(schema[name]) for name, k in BOUNDS.items() if schema.get(name) is not None}
        if not bounds:
            return {"anyOf": [{"type": "number"}, matching(PATTERNS["fraction"])]}
        # No pattern compares a quotient, and a double may land on either side of a bound such as 1/3.
        inexact = [float(schema[name]) for name in BOUNDS if schema.get(name) and float(schema[name]) != schema[name]]
        return {"type": "number", **bounds, **({"not": {"enum": inexact}} if inexact else {})}

    def complex_schema(self, schema: Core) -> Schema:
        return matching(f"-?{REAL}(?:j|[+-]{REAL}j)?")

    def date_schema(self, schema: Core) -> Schema:
        return times.date_schema(schema)

    def datetime_schema(self, schema: Core) -> Schema:
        return times.moment_schema(schema)

    time_schema = datetime_schema

    def timedelta_schema(self, schema: Core) -> Schema:
        return times.duration_schema(schema, may_be_number=super().timedelta_schema(schema).get("type") == "number")

    def uuid_schema(self, schema: Core) -> Schema:
        result = super().uuid_schema(schema)
        if version := schema.get("version"):
            also(result, f"(?=.{{14}}{version}.{{4}}[89ABab]){FORMATS['uuid'].pattern}")
        return result

    def url_schema(self, schema: Core) -> Schema:
        return texts.url_schema(schema)

    multi_host_url_schema = url_schema

    def union_schema(self, schema: Core) -> Schema:
        if schema.get("custom_error_type") == "byte_size":
            size = matching(r"[0-9]{1,15}(?:\.[0-9]{1,6})? ?(?:[KMGTPE]i?)?B")
            return {"anyOf": [{"type": "integer", "minimum": 0}, size]}
        return super().union_schema(schema)

    def tagged_union_schema(self, schema: Core) -> Schema:
        result = super().tagged_union_schema(schema)
        # The tag picks the model before the model's defaults apply.
        tag = result.get("discriminator", {}).get("propertyName", schema["discriminator"])
        if isinstance(tag, list):
            tag = tag[-1][0] if isinstance(tag[-1], list) else tag[0]
        return {**result, "required": [tag]} if isinstance(tag, str) else result

    def set_schema(self, schema: Core) -> Schema:
        result = super().set_schema(schema)  # its items must be hashable
        return {**result, "items": result.get("items") or {"type": ["string", "number", "boolean", "null"]}}

    frozenset_schema = set_schema

    def dict_schema(self, schema: Core) -> Schema:
        keys, values = (self.generate_inner(schema[k]) if k in schema else {} for k in ("keys_schema", "values_schema"))
        result: Schema = {"type": "object", "additionalProperties": values or True}
        if (names := self._as_key(keys)) not in ({}, {"type": "string"}):
            result["propertyNames"] = names
        self.update_with_validations(result, schema, self.ValidationsMapping.object)
        return result

    ordered_dict_schema = frozendict_schema = counter_schema = dict_schema

    def _as_key(self, schema: Schema) -> Schema:
        """The strings that pydantic reads as values of this schema."""
        found = self._resolved(schema)
        if "enum" in found or "const" in found:
            values = found["enum"] if "enum" in found else [found["const"]]
            return {"enum": [v if isinstance(v, str) else str(v).lower() for v in values if v is not None]}
        if "anyOf" in found and "type" not in found:
            # A Decimal's strings have all of its limits, and its numbers would lose some on the way.
            options = found["anyOf"]
            is_decimal = len(options) == 2 and options[0].get("type") == "number" and "pattern" in options[1]
            return options[1] if is_decimal else {"anyOf": [self._as_key(option) for option in options]}
        if found.get("type") == "boolean":
            return {"enum": ["true", "false"]}
        if found.get("type") in ("integer", "number"):
            limits = {name: found.get(keyword) for name, keyword in BOUNDS.items()}
            short = rf"(?=.{{1,{_DOUBLE_DIGITS + 1}}}$){UNSIGNED}"
            return number_text(limits, WHOLE if found["type"] == "integer" else short)
        return schema

    def _named_required_fields_schema(self, named_required_fields: Any) -> Schema:
        result = super()._named_required_fields_schema(named_required_fields)
        if self._config.config_dict.get("validate_by_alias") is False:
            return result
        for name, is_required, field in named_required_fields:
            alias = field.get("validation_alias")
            if isinstance(alias, list) and name in result["properties"]:
                paths = alias if isinstance(alias[0], list) else [alias]
                if [name] not in paths:
                    if is_required:
                        result["required"].remove(name)
                    _place(result, paths[0], result["properties"].pop(name), is_required)
        return result


class ToolSchema(ValidatorSchema):
    """Generates the schema of a tool, whose calls name every argument."""

    def call_schema(self, schema: Core) -> Schema:
        if isinstance(schema["function"], type):  # a NamedTuple among the arguments
            return super().call_schema(schema)
        signature = {key: value for key, value in schema["arguments_schema"].items() if key != "var_args_schema"}
        parameters = [{**parameter, "mode": "keyword_only"} for parameter in signature["arguments_schema"]]
        return self.generate_inner({**signature, "arguments_schema": parameters})
