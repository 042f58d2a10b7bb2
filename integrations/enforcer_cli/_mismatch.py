"""The place where a text leaves a constraint, and what could have come there."""

import string

import enforcer

_WHITESPACE = " \t\r\n"
_CONTEXT = 24
_MOST_LISTED = 12


def matches(compiled: enforcer.CompiledConstraint, text: str) -> bool:
    """`compiled` is for single bytes. Whitespace around the text is a file's, not the value's."""
    matcher = compiled.matcher()
    return all(map(matcher.advance, text.strip(_WHITESPACE).encode(errors="surrogatepass"))) and matcher.can_end


def first_mismatch(compiled: enforcer.CompiledConstraint, text: str, first_line: int = 1) -> str:
    """In a text that does not match."""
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
    has_digits = string.digits in allowed
    names = [_continuation(matcher, first) for first in allowed.replace(string.digits, "")] + ["a digit"] * has_digits
    if any(matcher.fork().advance(byte) for byte in range(0xC2, 0xF5)):
        names.append("a character outside ASCII")
    names += ["the end"] * matcher.can_end
    if len(names) > _MOST_LISTED:
        return "more of the string" + ("" if '"' not in allowed else ", or its end")
    return " or ".join(names) or "whitespace"


def _continuation(matcher: enforcer.Matcher, first: str) -> str:
    """With the text that it forces, since `"name"` says more than a quotation mark."""
    after = matcher.fork()
    after.advance(ord(first))
    forced = after.forced_bytes().decode(errors="ignore")
    return repr(first + forced[:_CONTEXT])
