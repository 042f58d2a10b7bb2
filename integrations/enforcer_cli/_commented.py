"""Parses JSON with comments and trailing commas. Not JSON5, which reads the mistake `"\\d"` as `d`."""

import json
import re
from typing import Any

import rapidjson

from enforcer_cli._files import json_fault, without_repeats

_FAULT = re.compile(r"Parse error at offset (\d+): (.*?)\.?", re.DOTALL)


class _Commented(rapidjson.Decoder):
    def start_object(self) -> Any:
        return []

    def end_object(self, pairs: Any) -> Any:
        return without_repeats(pairs)


def load_commented(text: str) -> Any:
    mode = rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS
    try:
        return _Commented(number_mode=rapidjson.NM_DECIMAL, parse_mode=mode)(text)
    except rapidjson.JSONDecodeError as error:
        if (found := _FAULT.fullmatch(str(error))) is None:
            raise
        fault = json.JSONDecodeError(found[2], text, len(text.encode()[: int(found[1])].decode(errors="ignore")))
        raise ValueError(f"line {fault.lineno}, column {fault.colno}: {json_fault(fault)}") from None
    except ArithmeticError:
        raise ValueError("a number's exponent is too large") from None
