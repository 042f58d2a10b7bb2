"""The syntax of the types that are written as strings: addresses, URLs and encoded bytes."""

import base64
import re
import string

from enforcer.languages.schema.read.formats import FORMATS, IDN_LABEL, OCTET, UCS
from enforcer.languages.schema.read.pydantic_types.keywords import Core, Schema, named
from enforcer.languages.schema.read.pydantic_types.numbers import UNSIGNED, WHOLE

_IPV4, _IPV6 = FORMATS["ipv4"].pattern, FORMATS["ipv6"].pattern
_IPV4_INTERFACE = f"{_IPV4}(?:/(?:3[0-2]|[12]?[0-9]))?"
_IPV6_INTERFACE = f"{_IPV6}(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?"

# A last label that is a number would be read as an address, and an encoded label would have to decode.
_LABEL = "[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*"
_URL_LABEL = "(?![Xx][Nn]--)[A-Za-z0-9_]+(?:-+[A-Za-z0-9_]+)*"
_PORT = "(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_HOST = rf"(?:{_URL_LABEL}\.)*(?=[A-Za-z]){_URL_LABEL}|{_IPV4}|\[{_IPV6}\]"
_WIDE_HOST = rf"(?:{IDN_LABEL}\.)+(?![0-9]){IDN_LABEL}"
_USER = "(?:[A-Za-z0-9._~-]+(?::[A-Za-z0-9._~%-]+)?@)?"
_PATH = "[A-Za-z0-9._~!$&()*+,;=:@/-]|%[0-9A-Fa-f]{2}"
_WIDE_PATH = rf"['\[\]|{UCS}]"
# pydantic adds a slash to the first kind, and shortens the second: a default port, a dot segment, an IPv6 address.
_LACKS_SLASH = "^(?:https?|wss?|ftp)://[^/?#]*(?:$|[?#])"
_SHRINKS = (
    r"^(?:(?:http|ws)://[^/]*:80|(?:https|wss)://[^/]*:443|ftp://[^/]*:21)(?:$|[/?#])|/(?:\.|%2[Ee]){1,2}(?:$|[/?#])|\["
)
_RESERVED_DOMAINS = "arpa", "invalid", "local", "localhost", "onion", "test"
_MAIL_DOMAIN = rf"(?:{_LABEL}\.)+(?!(?:{'|'.join(_RESERVED_DOMAINS)})>?$)(?:[a-z]{{2,24}})"


def _ipv4_network() -> str:
    """The pattern for an IPv4 network, in which no bit is set past the prefix."""
    options = [r"0\.0\.0\.0/0", f"{_IPV4}(?:/32)?"]
    for prefix in range(1, 32):
        full, bits = divmod(prefix, 8)
        partial = "|".join(map(str, range(0, 256, 256 >> bits)))
        options.append(r"\.".join([*[OCTET] * full, f"(?:{partial})", *"0" * (3 - full)]) + f"/{prefix}")
    return "|".join(options)


def _ipv6_network() -> str:
    """The pattern for an IPv6 network: one address, or groups that all lie inside the prefix and then zeros."""
    options = [f"{_IPV6}(?:/128)?", "fc00::/7", "fd00::/8", "fe80::/10", "ff00::/8", "2000::/3"]
    for groups in range(8):
        prefixes = "|".join(map(str, range(16 * groups, 129)))
        options.append(":".join(["[0-9A-Fa-f]{1,4}"] * groups) + f"::/(?:{prefixes})")
    return "|".join(options)


def base64_pattern(last_two: str, *, is_text: bool = False) -> str:
    """The pattern for canonical, padded base64; of ASCII if the bytes must decode as text."""
    alphabet = string.ascii_uppercase + string.ascii_lowercase + string.digits + last_two

    def group(size: int) -> str:
        # Each place may set the bits that it sets in the encoding of the largest bytes.
        largest = base64.b64encode((b"\x7f" if is_text else b"\xff") * size, last_two.encode()).decode().rstrip("=")
        places = ("".join(c for n, c in enumerate(alphabet) if not n & ~alphabet.index(top)) for top in largest)
        return "".join("[" + place.replace("-", r"\-") + "]" for place in places) + "=" * (3 - size)

    return f"(?:{group(3)})*(?:{group(2)}|{group(1)})?"


# Formats of pydantic's own invention, which no validator of JSON Schema knows.
PATTERNS = {
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipv4network": _ipv4_network(),
    "ipv6network": _ipv6_network(),
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    "ipvanyinterface": f"{_IPV4_INTERFACE}|{_IPV6_INTERFACE}",
    "ipvanynetwork": f"{_ipv4_network()}|{_ipv6_network()}",
    "fraction": f"-?(?:{UNSIGNED}|{WHOLE}/[1-9][0-9]{{0,23}})",
    "email": f"[^@]+@{_MAIL_DOMAIN}",
    "name-email": rf"(?=.{{1,64}}$)[A-Za-z]+(?: [A-Za-z]+)* <\w+(?:[.+-]\w+)*@{_MAIL_DOMAIN}>",
}


def encoded_lengths(least: int | None, most: int | None, size: int, width: int) -> list[Schema]:
    """The options for a text in which `width` characters stand for `size` bytes: one for each amount of padding."""
    return [
        {
            "pattern": f"^[^=\\n]*{'=' * padding}$",
            "minLength": -(-((least or 0) + padding) // size) * width,
            **({} if most is None else {"maxLength": (most + padding) // size * width}),
        }
        for padding in range(size)
    ]


def url_schema(core: Core) -> Schema:
    is_multiple = core["type"] == "multi-host-url"
    # pydantic encodes the wide characters, so they would change the length that a `Field` limits.
    is_wide = "normalized" not in core
    host = f"(?:{_HOST}|{_WIDE_HOST})" if is_wide and not is_multiple else f"(?:{_HOST})"
    host += f"(?::{_PORT})?"
    hosts = f"{_USER}{host}(?:,{host})*" if is_multiple else _USER + host
    path = f"(?:{_PATH}|{_WIDE_PATH})" if is_wide else f"(?:{_PATH})"
    query = rf"(?:\?(?:{path}|\?)*)?(?:#(?:{path}|\?)*)?"
    schemes = core.get("allowed_schemes")
    listed = "|".join(re.escape(scheme).replace(r"\-", "-") for scheme in schemes or ())
    options = [f"(?!file:)(?:{listed or '[a-z][a-z0-9+.-]*'})://{hosts}(?:/{path}*)?"]
    if not is_multiple and not core.get("host_required"):
        if not schemes or "file" in schemes:
            options.append(f"file:///(?!/){path}*")
        if not schemes:
            options.append(f"(?:mailto|urn|tel|data):(?!/){path}+")
    schema = named("URL", f"(?:{'|'.join(options)}){query}")
    if core.get("max_length") is not None:
        schema["maxLength"] = most = core["max_length"]
        if is_wide:  # it counts bytes
            schema["not"] = {"minLength": most // 4 + 1, "pattern": r"[^\x00-\x7f]"}
    if core.get("normalized"):
        schema |= _normalized_lengths(core)
    return schema


def _normalized_lengths(core: Core) -> Schema:
    """The keywords for a `Field`'s limits on length, which count the URL as pydantic writes it back."""
    least, most = core["normalized"].get("min_length"), core["normalized"].get("max_length")
    defaults = len(core.get("default_path") or "") + (len(f":{port}") if (port := core.get("default_port")) else 0)

    def lengths(added: int) -> Schema:
        found: Schema = {"minLength": least - added, "not": {"pattern": _SHRINKS}} if least else {}
        return found if most is None else {**found, "maxLength": max(most - added - defaults, 0)}

    return {"if": {"pattern": _LACKS_SLASH}, "then": lengths(1), "else": lengths(0)}
