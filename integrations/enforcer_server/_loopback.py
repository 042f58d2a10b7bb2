"""Keeps web pages away from a server that only its own machine is meant to reach.

A page can point its own domain at 127.0.0.1. Its requests then still name that domain, in `Host` and `Origin`.
"""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers

from enforcer_server._errors import ApiError

_AUTHORITY = r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:]+))(?::[0-9]*)?"
_HEADERS = {"Host": re.compile(_AUTHORITY), "Origin": re.compile(f"https?://{_AUTHORITY}")}


def is_loopback(address: str) -> bool:
    """Whether this is an IP address, and one of the loopback interface."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def refuse_foreign(headers: Headers, local_names: Collection[str]) -> None:
    """Raise unless `Host` and `Origin`, where they are given, name a loopback address or one of `local_names`."""
    for header, form in _HEADERS.items():
        for value in headers.getlist(header):
            match = form.fullmatch(value.lower())
            if not (match and (match["name"] in local_names or is_loopback(match["address"] or match["name"]))):
                raise ApiError(
                    f"the {header} {value!r} is not this machine; to serve other names, give the server an API key",
                    status=403,
                    code=f"foreign_{header.lower()}",
                )
