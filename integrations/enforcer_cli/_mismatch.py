"""Finds the place where a text leaves a constraint, and what could have come there."""

import string

import enforcer

_WHITESPACE = " \t\r\n"
_CONTEXT = 24
_MOST_LISTED = 12


def matches(compiled: enforcer.CompiledConstraint, text: str) -> bool:
    """Tell whether a text matches a constraint for single bytes. Whitespace around the text is ignored."""
    matcher = compiled.matcher()
    return all(map(matcher.advance, text.strip(_WHITESPACE).encode(errors="surrogatepass"))) and matcher.can_end


def first_mismatch(compiled: enforcer.CompiledConstraint, text: str, first_line: int = 1) -> str:
    """Describe the first place where a text goes wrong. It must be one that does not match."""
    matcher, text = compiled.matcher(), text.rstrip(_WHITESPACE)
    for index in range(len(text) - len(text.lstrip(_WHITESPACE)), len(text)):
        following = matcher.fork()
        if not all(map(following.advance, text[index].encode(errors="surrogatepass"))):
            return _describe(matcher, text[:index], repr(text[index]), first_line)
        matcher = following
    return _describe(matcher, text, "the end", first_line)


def _describe(matcher: enforcer.Matcher, before: str, found: str, first_line: int) -> str:
    line = before.rpartition("\n")[2]
    context = line.lstrip()[-_CONTEXT:]
    place = f"line {first_line + before.count(chr(10))}, column {len(line) + 1}"
    place += f", after {context!r}" if context else ""
    return f"{place}: found {found}, expected {_expected(matcher)}"


def _expected(matcher: enforcer.Matcher) -> str:
    allowed = "".join(chr(byte) for byte in range(0x21, 0x7F) if matcher.fork().advance(byte))
    names = [_continuation(matcher, first) for first in allowed.replace(string.digits, "")]
    if string.digits in allowed:
        names.append("a digit")
    if any(matcher.fork().advance(byte) for byte in range(0xC2, 0xF5)):
        names.append("a character outside ASCII")
    if matcher.can_end:
        names.append("the end")
    if len(names) > _MOST_LISTED:
        return "more of the string" + ("" if '"' not in allowed else ", or its end")
    return " or ".join(names) or "whitespace"


def _continuation(matcher: enforcer.Matcher, first: str) -> str:
    """Show a character with the text that it forces, since `"name"` says more than a quotation mark."""
    after = matcher.fork()
    after.advance(ord(first))
    forced = after.forced_bytes().decode(errors="ignore")
    return repr(first + forced[:_CONTEXT])
