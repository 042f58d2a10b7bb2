"""The string formats of draft 2020-12, written from the grammars in their RFCs."""

from typing import NamedTuple

from enforcer.engine.regular.terms import UNBOUNDED


class Format(NamedTuple):
    pattern: str  # every full match is valid
    narrowing: str = ""  # the valid texts that it leaves out
    possible: str = "(?s).*"  # every text that some checker accepts is a full match; used under `not`
    most: int = UNBOUNDED


_HEX = "[0-9A-Fa-f]"

_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_MULTIPLE_OF_4 = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DATE = f"(?:{_YEAR}-{_DAY}|(?:[0-9]{{2}}{_MULTIPLE_OF_4}|{_MULTIPLE_OF_4}00)-02-29)"
MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{MINUTE}:[0-5][0-9](?:\.[0-9]{{1,12}})?(?:Z|[+-]{MINUTE})"
_TIME_NARROWING = "no leap second, lower-case letter or more than 12 decimals"

_N = "[0-9]{1,9}"
_DURATION_TIME = f"T(?:{_N}H(?:{_N}M(?:{_N}S)?)?|{_N}M(?:{_N}S)?|{_N}S)"
_DURATION_DATE = f"(?:{_N}Y(?:{_N}M(?:{_N}D)?)?|{_N}M(?:{_N}D)?|{_N}D)"
_DURATION = f"P(?:{_DURATION_DATE}(?:{_DURATION_TIME})?|{_DURATION_TIME}|{_N}W)"

_EDGE, _INNER = "[A-Za-z0-9]", "[A-Za-z0-9-]"
# Two hyphens in the third and fourth places mark an encoded label, which would have to decode.
_LABEL = f"{_EDGE}(?:{_INNER}{{0,2}}{_EDGE}|{_INNER}(?:{_EDGE}{_INNER}|-{_EDGE}){_INNER}{{0,58}}{_EDGE})?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
UCS = r"\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef" + "".join(rf"\U{n:04x}0000-\U{n:04x}fffd" for n in range(1, 14))
# Letters that IDNA takes anywhere, in labels that are short enough to encode within 63 characters.
_LATIN = r"a-z0-9\u00e0-\u00f6\u00f8-\u00ff"
_SCRIPTS = f"{_LATIN}ąćčęěğłńőřśşšůűźżž" + r"\u03ac-\u03af\u03b1-\u03ce\u0430-\u045f"  # Greek and Cyrillic too
_SCRIPTS += r"\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fa5\uac00-\ud7a3"  # kana, Han and Hangul
_SHORT_LABELS = (f"[{own}](?:[{own}-]{{0,{most - 2}}}[{own}])?" for own, most in ((_LATIN, 24), (_SCRIPTS, 12)))
IDN_LABEL = f"(?![^.]{{2}}--)(?:{'|'.join(_SHORT_LABELS)})"
_IDN_HOST = rf"{IDN_LABEL}(?:\.{IDN_LABEL}){{1,3}}"
_IDN_NARROWING = "beyond ASCII, a host has up to four short labels in lower-case letters of the common scripts"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]"
_EMAIL = rf"(?=[^@]{{1,64}}@){_ATOM}+(?:\.{_ATOM}+)*@{_LABEL}(?:\.{_LABEL})+"
_IDN_ATOM = f"(?:{_ATOM}|[{UCS}])"
_FITS_64_BYTES = r"(?=[!-?A-~]{1,64}@|[!-?A-\u07ff]{1,32}@|[^@]{1,16}@)"
_IDN_EMAIL = rf"{_FITS_64_BYTES}{_IDN_ATOM}+(?:\.{_IDN_ATOM}+)*@(?:{_LABEL}(?:\.{_LABEL})+|{_IDN_HOST})"
_EMAIL_NARROWING = "ASCII only, with an unquoted local part and a host name that has a dot"

OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"{OCTET}(?:\.{OCTET}){{3}}"
_H16 = f"{_HEX}{{1,4}}"
_LOW_32 = f"(?:{_H16}:{_H16}|{_IPV4})"
_AFTER_GAP = [*(f"(?:{_H16}:){{{count}}}{_LOW_32}" for count in range(5, -1, -1)), _H16, ""]
_WITH_GAP = [
    (f"(?:(?:{_H16}:){{0,{before - 1}}}{_H16})?" if before else "") + "::" + after
    for before, after in enumerate(_AFTER_GAP)
]
_IPV6 = f"(?:(?:{_H16}:){{6}}{_LOW_32}|{'|'.join(_WITH_GAP)})"

_PERCENT = f"%{_HEX}{{2}}"


def _identifier(letters: str, *, relative: bool) -> str:
    """The pattern for a URI (RFC 3986), or with more `letters` for an IRI (RFC 3987)."""

    def one_of(extra: str) -> str:
        return f"(?:[A-Za-z0-9{letters}._~!$&'()*+,;={extra}-]|{_PERCENT})"

    segments = f"(?:/{one_of(':@')}*)*"
    authority = rf"//(?:{one_of(':')}*@)?(?:\[{_IPV6}\]|{one_of('')}*)(?::[0-9]*)?{segments}"
    rooted = f"/(?:{one_of(':@')}+{segments})?"
    start = f"[A-Za-z][A-Za-z0-9+.-]*:(?:{authority}|{rooted}|{one_of(':@')}+{segments}|)"
    if relative:
        start = f"(?:{start}|{authority}|{rooted}|{one_of('@')}+{segments}|)"
    return rf"{start}(?:\?{one_of(':@/?')}*)?(?:#{one_of(':@/?')}*)?"


_NAME_PART = f"(?:[A-Za-z0-9_]|{_PERCENT})+"
_VARIABLE = rf"{_NAME_PART}(?:\.{_NAME_PART})*(?::[1-9][0-9]{{0,3}}|\*)?"
_TEMPLATE = rf"(?:[!#$&(-;=?-\[\]_a-z~{UCS}]|{_PERCENT}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"

_POINTER = "(?:/(?:[^/~]|~[01])*)*"

_REGEX_ESCAPE = r"\\[dDsSwWnrt^$\\.*+?()\[\]{}|/]"
_REGEX_CLASS = rf"\[\^?(?:a-[b-z]|A-[B-Z]|[01]-[1-9]|[A-Za-z0-9 _.,:;/@#%+*?!=$()]|{_REGEX_ESCAPE})+-?\]"


def _regex(depth: int) -> str:
    group = rf"|\((?:\?:)?{_regex(depth - 1)}\)" if depth else ""
    atom = rf"(?:[^^$\\*+?()\[\]{{}}|]|{_REGEX_ESCAPE}|{_REGEX_CLASS}{group})"
    return rf"(?:[|^$]|{atom}(?:(?:[*+?]|\{{[0-9]{{1,3}},?\}}|\{{[01],[1-9][0-9]{{0,2}}\}})\??)?)*"


_NO_FUTURE_ADDRESS = "no address of a future IP version"
FORMATS = {
    "date": Format(_DATE, "no year 0000", r"(?s)\d{4}-.*"),
    "time": Format(_TIME, _TIME_NARROWING, r"(?s)\d\d?:.*"),
    "date-time": Format(f"{_DATE}T{_TIME}", f"no year 0000; {_TIME_NARROWING}", r"(?s)\d{4}-.{5,}:.*"),
    "duration": Format(_DURATION, "at most 9 digits in each part"),
    "email": Format(_EMAIL, _EMAIL_NARROWING, "(?s).*@.*", 254),
    "idn-email": Format(
        _IDN_EMAIL, f"an unquoted local part, and a host that has a dot; {_IDN_NARROWING}", "(?s).*@.*", 254
    ),
    "hostname": Format(_HOSTNAME, "no encoded (xn--) label", most=253),
    "idn-hostname": Format(f"{_HOSTNAME}|{_IDN_HOST}", f"no encoded (xn--) label; {_IDN_NARROWING}", most=253),
    "ipv4": Format(_IPV4, possible=r"[\d.]+"),
    "ipv6": Format(_IPV6, possible=r"(?s)[0-9A-Fa-f]*:.*"),
    "uri": Format(_identifier("", relative=False), _NO_FUTURE_ADDRESS, "(?s).*:.*"),
    "uri-reference": Format(_identifier("", relative=True), _NO_FUTURE_ADDRESS),
    "iri": Format(_identifier(UCS, relative=False), f"{_NO_FUTURE_ADDRESS}; no private-use character"),
    "iri-reference": Format(_identifier(UCS, relative=True), f"{_NO_FUTURE_ADDRESS}; no private-use character"),
    "uuid": Format(f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}", possible="(?s).{8}-.{27,}"),
    "uri-template": Format(_TEMPLATE, "no reserved operator or private-use character"),
    "json-pointer": Format(_POINTER),
    "relative-json-pointer": Format(f"(?:0|[1-9][0-9]{{0,8}})(?:#|{_POINTER})", "at most 9 digits; no index offset"),
    "regex": Format(_regex(2), "literals, common classes and quantifiers, and groups two deep"),
}

# OpenAPI's formats for numbers, as the bits of a signed integer.
INTEGER_FORMATS = {"int32": 32, "int64": 64}
