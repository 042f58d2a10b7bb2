"""Parses YAML with JSON's types. PyYAML follows YAML 1.1, where `no` is false, `12:30` is 750 and `1e3` is a string."""

import re
from decimal import Decimal
from typing import Any, ClassVar

import yaml

_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(rf"(?:{pattern})\Z")) for name, pattern in _PLAIN_SCALARS.items()]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for index, (key, value) in enumerate(node.value):
            if not isinstance(key, yaml.ScalarNode):
                raise _error("a key must be plain text", key)
            if key.value in seen:
                raise _error(f"the key {key.value!r} comes twice in one mapping", key)
            seen.add(key.value)
            if key.tag != _TAG + "merge":  # `200:` and `null:` name properties
                node.value[index] = yaml.ScalarNode(_TAG + "str", key.value, key.start_mark), value
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (AttributeError, LookupError, TypeError):  # PyYAML trusts a value to fit its explicit tag
            raise _error(f"this value is no {node.tag.replace(_TAG, '!!')}", node) from None


def _number(_: yaml.SafeLoader, node: yaml.ScalarNode) -> int | Decimal:
    if re.match(r"[-+]?0[0-9]", node.value):
        raise _error(f"{node.value} may be text, decimal or octal: quote it, or drop the leading zero", node)
    try:
        return int(node.value, 0) if node.tag == _TAG + "int" else Decimal(node.value)
    except (ValueError, ArithmeticError):
        raise _error(f"{node.value!r:.40} cannot be read as a number", node) from None


_Loader.add_constructor(_TAG + "int", _number)
_Loader.add_constructor(_TAG + "float", _number)


def _error(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def load_yaml(text: str) -> Any:
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(place + ", ".join(filter(None, [error.context, error.problem]))) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"line {line}: YAML does not allow the character U+{error.character:04X}") from None
    except OverflowError:
        raise ValueError("a \\U escape is beyond the last character of Unicode") from None
    if len(documents) != 1:
        raise ValueError(f"expected one YAML document, and found {len(documents)}")
    return documents[0]
