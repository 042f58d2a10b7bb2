"""A JSON Schema that is as strict as pydantic's validator, which pydantic's own is not."""

import base64
import re
import string
import zoneinfo
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from enforcer.schema.read.formats import FORMATS, MINUTE, OCTET

Schema = dict[str, Any]

_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_KEYWORDS = {**_BOUNDS, "multiple_of": "multipleOf"}
_DOUBLE_DIGITS = 15
# pydantic forgives a float 1e-9 in `multiple_of`, and past this size rounding alone can exceed that.
_LARGEST_MULTIPLE = 4_000_000

_WHOLE = "(?:0|[1-9][0-9]{0,23})"
_UNSIGNED = rf"{_WHOLE}(?:\.[0-9]{{1,24}})?"
_REAL = f"{_UNSIGNED}(?:[eE][+-]?[0-9]{{1,2}})?"

_DATE = FORMATS["date"].pattern
_CLOCK = rf"{MINUTE}:[0-5][0-9](?:\.[0-9]{{1,6}})?"
_OFFSET = f"(?:Z|[+-]{MINUTE})"
# Unlike the format, this has signs and fractions, and its parts are too short to overflow.
_DURATION = (
    "-?P(?=.)(?:[0-9]{1,4}Y)?(?:[0-9]{1,4}M)?(?:[0-9]{1,4}W)?(?:[0-9]{1,6}D)?"
    r"(?:T(?=.)(?:[0-9]{1,5}H)?(?:[0-9]{1,6}M)?(?:[0-9]{1,8}(?:\.[0-9]{1,6})?S)?)?"
)

_IPV4, _IPV6 = FORMATS["ipv4"].pattern, FORMATS["ipv6"].pattern
_IPV4_INTERFACE = f"{_IPV4}(?:/(?:3[0-2]|[12]?[0-9]))?"
_IPV6_INTERFACE = f"{_IPV6}(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?"

# A last label that is a number would be read as an address, and an encoded label would have to decode.
_LABEL = "[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*"
_PORT = "(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_HOST = rf"(?:(?:{_LABEL}\.)*(?=[A-Za-z]){_LABEL}|{_IPV4}|\[{_IPV6}\])(?::{_PORT})?"
_USER = "(?:[A-Za-z0-9._~-]+(?::[A-Za-z0-9._~%-]+)?@)?"
_PATH = "(?:[A-Za-z0-9._~!$&()*+,;=:@/-]|%[0-9A-Fa-f]{2})"
_QUERY = rf"(?:\?(?:{_PATH}|\?)*)?(?:#(?:{_PATH}|\?)*)?"
_RESERVED_DOMAINS = "arpa", "invalid", "local", "localhost", "onion", "test"
_MAIL_DOMAIN = rf"(?:{_LABEL}\.)+(?!(?:{'|'.join(_RESERVED_DOMAINS)})>?$)(?:[a-z]{{2,24}})"


def _ipv4_network() -> str:
    """No bit may be set past the prefix."""
    options = [r"0\.0\.0\.0/0", f"{_IPV4}(?:/32)?"]
    for prefix in range(1, 32):
        full, bits = divmod(prefix, 8)
        partial = "|".join(map(str, range(0, 256, 256 >> bits)))
        options.append(r"\.".join([*[OCTET] * full, f"(?:{partial})", *"0" * (3 - full)]) + f"/{prefix}")
    return "|".join(options)


def _ipv6_network() -> str:
    """One address, or groups that all lie inside the prefix and then zeros."""
    options = [f"{_IPV6}(?:/128)?", "fc00::/7", "fd00::/8", "fe80::/10", "ff00::/8", "2000::/3"]
    for groups in range(8):
        prefixes = "|".join(map(str, range(16 * groups, 129)))
        options.append(":".join(["[0-9A-Fa-f]{1,4}"] * groups) + f"::/(?:{prefixes})")
    return "|".join(options)


def _base64(last_two: str, *, is_text: bool = False) -> str:
    """Canonical, padded base64; of ASCII if the bytes must decode as text."""
    alphabet = string.ascii_uppercase + string.ascii_lowercase + string.digits + last_two

    def group(size: int) -> str:
        # Each place may set the bits that it sets in the encoding of the largest bytes.
        largest = base64.b64encode((b"\x7f" if is_text else b"\xff") * size, last_two.encode()).decode().rstrip("=")
        places = ("".join(c for n, c in enumerate(alphabet) if not n & ~alphabet.index(top)) for top in largest)
        return "".join("[" + place.replace("-", r"\-") + "]" for place in places) + "=" * (3 - size)

    return f"(?:{group(3)})*(?:{group(2)}|{group(1)})?"


# Formats of pydantic's own invention, which no validator of JSON Schema knows.
_PATTERNS = {
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipv4network": _ipv4_network(),
    "ipv6network": _ipv6_network(),
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    "ipvanyinterface": f"{_IPV4_INTERFACE}|{_IPV6_INTERFACE}",
    "ipvanynetwork": f"{_ipv4_network()}|{_ipv6_network()}",
    "fraction": f"-?(?:{_UNSIGNED}|{_WHOLE}/[1-9][0-9]{{0,23}})",
    "email": f"[^@]+@{_MAIL_DOMAIN}",
    "name-email": rf"(?=.{{1,64}}$)[A-Za-z]+(?: [A-Za-z]+)* <\w+(?:[.+-]\w+)*@{_MAIL_DOMAIN}>",
}


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^(?:{pattern})$"}


def _named(name: str, pattern: str) -> Schema:
    """For a pattern that stands in for a format. The name is what `describe` says."""
    return {**_text(pattern), "x-format": name}


def _also(schema: Schema, pattern: str) -> Schema:
    """Beside any pattern of the user's."""
    extra = {"pattern": _text(pattern)["pattern"]}
    if "pattern" not in schema:
        schema.update(extra)
    elif schema["pattern"] != extra["pattern"]:
        schema["allOf"] = [*schema.get("allOf", ()), extra]
    return schema


def _later(text: str) -> list[str]:
    """The beginnings of the texts of the same layout that sort after this one."""
    return [f"{re.escape(text[:i])}[{int(c) + 1}-9]" for i, c in enumerate(text) if c in "012345678"]


def _number_above(bound: Any, or_equal: bool) -> str:
    """A lookahead for a number that has no exponent, leading zero or negative zero."""
    number = Decimal(str(bound))
    if number.is_infinite():
        return "(?=.)" if number < 0 else "(?!.)"
    if number < 0:
        return f"(?!-{_number_above(number.copy_abs(), not or_equal)})"
    whole, _, part = f"{number.copy_abs():f}".partition(".")
    part = part.rstrip("0")
    options = [f"[0-9]{{{len(whole) + 1}}}", rf"{whole}\.{part}0*[1-9]"]
    options += [f"(?=[0-9]{{{len(whole)}}}){start}" for start in _later(whole)]
    options += [rf"{whole}\.{start}" for start in _later(part)]
    if or_equal:
        options.append(rf"{whole}\.{part}" if part else whole)
    return f"(?={'|'.join(options)})"


def _date_above(bound: Any, or_equal: bool) -> str:
    text = date.isoformat(bound) if isinstance(bound, date) else str(bound)
    return f"(?={'|'.join(_later(text) + [text] * or_equal)})"


def _within(limits: Mapping[str, Any], above: Callable[[Any, bool], str]) -> str:
    lower = [above(limits[name], name == "ge") for name in ("gt", "ge") if limits.get(name) is not None]
    upper = [above(limits[name], name == "lt") for name in ("lt", "le") if limits.get(name) is not None]
    return "".join(lower) + "".join(f"(?!{test})" for test in upper)


def _number_text(limits: Mapping[str, Any], unsigned: str) -> Schema:
    return _text(f"(?!-[0.]*$){_within(limits, _number_above)}-?(?:{unsigned})")


def _digit_splits(limits: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The ways to spend a Decimal's digits, as the most before the point and the most after it."""
    digits, places = limits.get("max_digits"), limits.get("decimal_places")
    if digits is None:
        return [] if places is None else [(24, places)]
    if places is None:
        return [(digits - after, after) for after in range(digits + 1)]
    return [(max(digits - places, 0), min(places, digits))]


def _digits_as_number(whole: int, places: int) -> Schema:
    schema: Schema = {"multipleOf": Decimal(1).scaleb(-places)}
    schema |= {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
    # pydantic counts a bare zero as one whole digit.
    return schema if whole else {**schema, "not": {"const": 0}}


def _digits_as_text(whole: int, places: int) -> str:
    part = rf"\.[0-9]{{1,{places}}}" if places else ""
    return f"(?:0|[1-9][0-9]{{0,{whole - 1}}})(?:{part}|)" if whole else f"(?![0.]*$)0{part}"


def _url(limits: Mapping[str, Any], hosts: str) -> Schema:
    schemes = limits.get("allowed_schemes")
    named = "|".join(re.escape(scheme).replace(r"\-", "-") for scheme in schemes or ())
    options = [f"(?!file:)(?:{named or '[a-z][a-z0-9+.-]*'})://{hosts}(?:/{_PATH}*)?"]
    if not limits.get("host_required"):
        if not schemes or "file" in schemes:
            options.append(f"file:///(?!/){_PATH}*")
        if not schemes:
            options.append(f"(?:mailto|urn|tel|data):(?!/){_PATH}+")
    schema = _named("URL", f"(?:{'|'.join(options)}){_QUERY}")
    if limits.get("max_length") is not None:
        schema["maxLength"] = limits["max_length"] - 1  # pydantic may add a slash
    return schema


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
    """Core schemas are typed `Any` here because their classes differ between versions of pydantic."""

    def definitions_schema(self, schema: Any) -> Schema:
        # A key type is needed in full, so enums and numbers go before the models that may use them.
        ordered = sorted(schema["definitions"], key=lambda core: core["type"] not in ("enum", "int", "float"))
        schema = {**schema, "definitions": ordered}
        return super().definitions_schema(schema)

    def generate_inner(self, schema: Any) -> Schema:
        result = super().generate_inner(schema)
        # Types and annotations add these keywords after the methods below have run.
        found = self._resolved(result) if "ref" in schema else result
        self._enforce_format(found, schema)
        self._enforce_late_limits(found)
        return result

    def _resolved(self, schema: Schema) -> Schema:
        while (name := self.json_to_defs_refs.get(schema.get("$ref", ""))) in self.definitions:
            schema = self.definitions[name]
        return schema

    def _enforce_format(self, found: Schema, core: Any) -> None:
        name = found.get("format")
        if name in _PATTERNS:
            _also(found, _PATTERNS[name])
        elif name == "zoneinfo":
            found["enum"] = sorted(zoneinfo.available_timezones())
        elif name in ("base64", "base64url") and core["type"] == "function-after":
            decoder = getattr(core["function"]["function"], "__name__", "")
            if decoder in ("decode", "decode_str"):
                encoded = _base64("+/" if name == "base64" else "-_", is_text=decoder == "decode_str")
                _also(found, rf"{encoded}\n?")  # older versions dump a final newline

    def _enforce_late_limits(self, found: Schema) -> None:
        """A limit that follows a validator reaches the schema under pydantic's name for it."""
        late = {name: found.pop(name) for name in (*_KEYWORDS, "max_digits", "decimal_places") if name in found}
        limits = {_KEYWORDS[k]: v for k, v in late.items() if k in _KEYWORDS and isinstance(v, int | float)}
        extra: Schema = {"anyOf": [_digits_as_number(*s) for s in splits]} if (splits := _digit_splits(late)) else {}
        if limits or extra:
            found["allOf"] = [*found.get("allOf", ()), {"type": "number", **limits, **extra}]

    def str_schema(self, schema: Any) -> Schema:
        result = super().str_schema(schema)
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if strips and (result.get("minLength") or "pattern" in result):
            # The limits apply to what is left after stripping.
            _also(result, r"[^\s\x85](?:(?:[\s\S]|[\x1c-\x1f\x85\ufeff])*[^\s\x85])?|")
        return result

    def bytes_schema(self, schema: Any) -> Schema:
        result = super().bytes_schema(schema)
        encoding = self._config.config_dict.get("val_json_bytes", "utf8")
        least, most = result.get("minLength"), result.get("maxLength")
        if encoding == "utf8":
            # The limit counts bytes, and the keyword characters.
            return result if most is None else _also(result, r"[\x00-\x7f]*")
        size, width = (1, 2) if encoding == "hex" else (3, 4)
        result = _text("(?:[0-9A-Fa-f]{2})*" if encoding == "hex" else _base64("-_"))
        if least or most is not None:
            # Each amount of padding has its own range of lengths.
            result["anyOf"] = [
                {
                    "pattern": f"^[^=]*{'=' * padding}$",
                    "minLength": -(-((least or 0) + padding) // size) * width,
                    **({} if most is None else {"maxLength": (most + padding) // size * width}),
                }
                for padding in range(size)
            ]
        return result

    def float_schema(self, schema: Any) -> Schema:
        result = super().float_schema(schema)
        if step := result.get("multipleOf"):
            largest = 10**_DOUBLE_DIGITS if step == int(step) else _LARGEST_MULTIPLE
            if all(abs(result.get(keyword, 0)) < largest for keyword in _BOUNDS.values()):
                result = {"minimum": -largest, "maximum": largest, **result}
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        bounds = {k: Decimal(str(schema[name])) for name, k in _BOUNDS.items() if schema.get(name) is not None}
        number: Schema = {"type": "number", **{k: float(v) for k, v in bounds.items() if v.is_finite()}}
        splits = _digit_splits(schema)
        if splits:
            number["anyOf"] = [_digits_as_number(*split) for split in splits]
        if schema.get("multiple_of") is not None:
            step = Decimal(str(schema["multiple_of"])).normalize()
            places = max(-int(step.as_tuple().exponent), 0)
            whole = max(_DOUBLE_DIGITS - places, 0)  # pydantic reads a JSON number as a double first
            number["allOf"] = [{"multipleOf": step, "minimum": -(10**whole), "maximum": 10**whole}]
            if step != Decimal(1).scaleb(-places):
                return number
            splits = [(min(before, whole), min(after, places)) for before, after in splits or [(whole, places)]]
        if not splits and not bounds:
            return {"anyOf": [number, _text(f"-?{_REAL}")]}
        digits = "|".join(_digits_as_text(*split) for split in splits) or _UNSIGNED
        return {"anyOf": [number, _number_text(schema, digits)]}

    def fraction_schema(self, schema: Any) -> Schema:
        bounds = {k: float(schema[name]) for name, k in _BOUNDS.items() if schema.get(name) is not None}
        if not bounds:
            return {"anyOf": [{"type": "number"}, _text(_PATTERNS["fraction"])]}
        # No pattern compares a quotient, and a double may land on either side of a bound such as 1/3.
        inexact = [float(schema[name]) for name in _BOUNDS if schema.get(name) and float(schema[name]) != schema[name]]
        return {"type": "number", **bounds, **({"not": {"enum": inexact}} if inexact else {})}

    def complex_schema(self, schema: Any) -> Schema:
        return _text(f"-?{_REAL}(?:j|[+-]{_REAL}j)?")

    def date_schema(self, schema: Any) -> Schema:
        result = {"type": "string", "format": "date"}
        return _also(result, f"{bounds}.*") if (bounds := _within(schema, _date_above)) else result

    def time_schema(self, schema: Any) -> Schema:
        return _named("time", _CLOCK + self._offset(schema))

    def datetime_schema(self, schema: Any) -> Schema:
        return _named("date-time", f"{_DATE}T{_CLOCK}{self._offset(schema)}")

    def _offset(self, schema: Any) -> str:
        return {None: f"{_OFFSET}?", "naive": ""}.get(schema.get("tz_constraint"), _OFFSET)

    def timedelta_schema(self, schema: Any) -> Schema:
        result = super().timedelta_schema(schema)
        if result.get("type") == "number":
            return {"anyOf": [{"type": "number", "minimum": -(10**9), "maximum": 10**9}, _text(_DURATION)]}
        return _named("duration", _DURATION)

    def uuid_schema(self, schema: Any) -> Schema:
        result = super().uuid_schema(schema)
        if version := schema.get("version"):
            _also(result, f"(?=.{{14}}{version}.{{4}}[89ABab]){FORMATS['uuid'].pattern}")
        return result

    def url_schema(self, schema: Any) -> Schema:
        return _url(schema, _USER + _HOST)

    def multi_host_url_schema(self, schema: Any) -> Schema:
        return _url({**schema, "host_required": True}, f"{_USER}{_HOST}(?:,{_HOST})*")

    def union_schema(self, schema: Any) -> Schema:
        if schema.get("custom_error_type") == "byte_size":
            size = _text(r"[0-9]{1,15}(?:\.[0-9]{1,6})? ?(?:[KMGTPE]i?)?B")
            return {"anyOf": [{"type": "integer", "minimum": 0}, size]}
        return super().union_schema(schema)

    def tagged_union_schema(self, schema: Any) -> Schema:
        result = super().tagged_union_schema(schema)
        # The tag picks the model before the model's defaults apply.
        tag = result.get("discriminator", {}).get("propertyName", schema["discriminator"])
        if isinstance(tag, list):
            tag = tag[-1][0] if isinstance(tag[-1], list) else tag[0]
        return {**result, "required": [tag]} if isinstance(tag, str) else result

    def set_schema(self, schema: Any) -> Schema:
        result = super().set_schema(schema)  # its items must be hashable
        return {**result, "items": result.get("items") or {"type": ["string", "number", "boolean", "null"]}}

    frozenset_schema = set_schema

    def dict_schema(self, schema: Any) -> Schema:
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
            limits = {name: found.get(keyword) for name, keyword in _BOUNDS.items()}
            short = rf"(?=.{{1,{_DOUBLE_DIGITS + 1}}}$){_UNSIGNED}"
            return _number_text(limits, _WHOLE if found["type"] == "integer" else short)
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
