"""Schemas as people keep them: within larger files, over several, in Python, and with comments. And files of values."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from cli_support import GOOD, JSON, SCHEMA, TOO_OLD, assert_refused, run_fixture  # noqa: F401

OPENAPI = """\
openapi: 3.0.3
paths:
  /pets/{id}:
    get:
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}}
      responses:
        200: {content: {application/json: {schema: {$ref: '#/components/schemas/Pet'}}}}
components:
  schemas:
    Age: {type: integer, minimum: 0, exclusiveMinimum: true}
    Pet:
      type: object
      properties:
        age: {nullable: true, allOf: [{$ref: '#/components/schemas/Age'}]}
    Broken: {$ref: absent.yaml}
"""
TOOL, OTHER = {"name": "add person", "parameters": SCHEMA}, {"name": "now", "description": "The time."}
WITH_OWN_ROOT = {"type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"const": 1}}}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.fixture
def verdicts(run):
    """The status for each text, with these files, whose contents may be data."""

    def verdicts(schema, texts, files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return [run("check", schema, "--", text)[0] for text in texts]

    return verdicts


@pytest.mark.parametrize(
    "document",
    [
        {"swagger": "2.0", "definitions": {"Person": SCHEMA}},
        {"swagger": "2.0", "parameters": {}, "definitions": {"Person": SCHEMA}},
        {"swagger": "2.0", "parameters": {"type": {"name": "type", "in": "query"}}, "definitions": {"Person": SCHEMA}},
        {"parameters": [], "responses": {"200": {"schema": SCHEMA}}},
        {"additionalProperties": True, "definitions": {"Person": SCHEMA}},
        {"$schema": DRAFT_7, "$defs": {"a/b": SCHEMA, "c": {"type": "null"}}},
        {"Person": SCHEMA},
        {"functions": [TOOL, OTHER]},
        {"tools": [{"type": "function", "function": one} for one in (TOOL, OTHER)]},
        {"tools": [{"functionDeclarations": [TOOL, OTHER]}]},
        {"function_declarations": [{"name": "f", "parameters": None, "parameters_json_schema": SCHEMA}]},
        {"toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}]}},
        {"result": {"tools": [{"name": "f", "inputSchema": SCHEMA}]}},
        [TOOL, {**OTHER, "name": TOOL["name"]}],
        {"spec": {"versions": [{"schema": {"openAPIV3Schema": SCHEMA}}]}},
    ],
)
def test_a_file_of_schemas_is_refused_with_the_spelling_that_picks_one(run, verdicts, document):
    result = run("check", "my s.json", "42", files={"my s.json": json.dumps(document)})
    assert_refused(result, "; pick ")
    first, *others = (
        one.removesuffix(",") for one in shlex.split(result[2].split("; pick ")[1].removeprefix("one of "))
    )
    assert verdicts(first, [GOOD, TOO_OLD, "42"], {}) == [0, 1, 1]
    assert all(verdicts(other, [GOOD], {}) == [1] for other in others)


@pytest.mark.parametrize(
    "data",
    [
        GOOD,
        f"[{GOOD}]",
        '{"title": "Dune", "id": 1}',
        '{"order": 1, "items": [{"sku": "a"}], "format": "pdf", "required": true}',
        '{"name": "job", "parameters": {"retries": 3}}',
        '{"name": "app", "version": "1.0.0", "dependencies": {}}',
    ],
)
def test_data_is_no_schema(run, data):
    assert_refused(run("check", "s.json", "42", files={"s.json": data}), "s.json: it constrains nothing")


@pytest.mark.parametrize("keyword", ["additionalProperties", "unevaluatedProperties", "propertyNames"])
def test_a_lone_keyword_that_bans_something_is_a_schema(verdicts, keyword):
    assert verdicts(json.dumps({keyword: False}), ["{}", '{"a": 1}'], {}) == [0, 1]


@pytest.mark.parametrize("parameters", [{"properties": {}, "required": []}, {"additionalProperties": True}])
def test_a_tool_that_declares_no_arguments_takes_an_object(verdicts, parameters):
    assert verdicts(json.dumps({"name": "now", "parameters": parameters}), ["{}", "42"], {}) == [0, 1]


@pytest.mark.parametrize("options", [["--lines"], ["--key-order", "any"]])
def test_options_may_stand_between_the_schema_and_the_text(run, options):
    assert [run("check", JSON, *options, text)[0] for text in (GOOD, TOO_OLD)] == [0, 1]


@pytest.mark.parametrize(("schema", "content"), [("s", "{}"), ("s", "true"), ("s#Any", '{"$defs": {"Any": {}}}')])
def test_any_json_can_be_asked_for(verdicts, schema, content):
    assert verdicts(schema, ["42", "nul"], {"s": content}) == [0, 1]


@pytest.mark.parametrize(
    "part",
    [
        "#Pet",
        ":Pet",
        "#/components/schemas/Pet",
        "#/paths/~1pets~1%7Bid%7D/get/responses/200/content/application~1json",
    ],
)
@pytest.mark.parametrize("name", ["api.yaml", "v1/c#: 100%.yaml"])
def test_a_part_keeps_its_documents_references_and_dialect(verdicts, name, part):
    texts = ['{"age": 1}', '{"age": null}', '{"age": 0}', "42"]
    assert verdicts(name + part, texts, {name: OPENAPI}) == [0, 0, 1, 1]


def test_a_part_is_explained_by_its_own_pointers(run):
    lines = run("check", "api.yaml#Age", files={"api.yaml": OPENAPI})[1].splitlines()
    assert [line.split()[0] for line in lines[1:]] == [
        f"#/components/schemas/Age/{keyword}" for keyword in ("type", "minimum", "exclusiveMinimum")
    ]


def test_a_part_keeps_its_documents_draft(verdicts):
    parts = {"A": {"$ref": "#/definitions/B", "maximum": 1}, "B": {"type": "integer"}}
    assert verdicts("s#A", ["2"], {"s": {"$schema": DRAFT_7, "definitions": parts}}) == [0]
    assert verdicts("s#A", ["2"], {"s": {"definitions": parts}}) == [1]


@pytest.mark.parametrize(
    ("part", "document"),
    [
        ("f", {"functions": [{"name": "f", "parameters": WITH_OWN_ROOT}], "$defs": {"A": {"const": 2}}}),
        ("/0/parameters", [{"name": "f", "parameters": WITH_OWN_ROOT}]),
        ("P", {"components": {"schemas": {"P": WITH_OWN_ROOT}}}),
        ("P", {"$defs": {"P": {"$id": "urn:p", **WITH_OWN_ROOT}, "A": {"const": 2}}}),
    ],
)
def test_a_part_may_be_its_own_root(verdicts, part, document):
    assert verdicts(f"s.json#{part}", ['{"a": 1}', '{"a": 2}'], {"s.json": document}) == [0, 1]


@pytest.mark.parametrize("head", [{}, {"$id": "https://example.com/tree"}, {"$schema": DRAFT_7}])
def test_references_to_files(verdicts, head):
    files = {
        "a/tree.json": {
            **head,
            "properties": {"kids": {"$ref": "sub/kids.yaml"}, "n": {"$ref": "n%20#1.json#/$defs/n"}},
        },
        "a/sub/kids.yaml": "type: array\nitems: {anyOf: [{$ref: ../tree.json, type: object}, {$ref: 'n #1.json'}]}",
        "a/n #1.json": '{"$defs": {"n": {"$ref": "#/$defs/m"}, "m": {"const": 0.12345678901234567890123}}} // exact',
        "a/sub/n #1.json": {"$ref": "../../top:level.json"},
        "top:level.json": {"const": {"$ref": "a/tree.json"}},
    }
    good = '{"kids": [{"n": 0.12345678901234567890123}, {"$ref": "a/tree.json"}]}'
    assert verdicts("a/tree.json", [good, '{"kids": [{"kids": 1}]}', '{"n": 0.12345678901234568}'], files) == [0, 1, 1]


def test_a_bundled_schema_comes_before_a_file(verdicts):
    bundle = {"$id": "https://example.com/s", "$defs": {"A": {"$ref": "b"}, "B": {"$id": "b", "const": 1}}}
    assert verdicts("s#A", ["1", "2"], {"s": bundle, "b": {"const": 2}}) == [0, 1]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("api.yaml#pet", "api.yaml: it has no 'pet'; pick one of 'api.yaml#Pet', 'api.yaml#Age'"),
        ("api.yaml#/components/Pet", "it has no '/components/Pet'; pick one of 'api.yaml#Pet'"),
        ("api.yaml#/openapi", "a schema is an object or a boolean, not '3.0.3'"),
        ("api.yaml#/components", "it constrains nothing"),
        (
            "api.yaml#Broken",
            "#/components/schemas/Broken/$ref: 'absent.yaml' cannot be resolved; there is no such file",
        ),
        ("absent.yaml#Pet", "absent.yaml: No such file"),
        ("absent.yaml:Pet", "No such file"),
        ('{"$ref": "https://example.com/api.yaml"}', "cannot be resolved; only files are read"),
        ('{"$ref": "api.yaml#/gone"}', "#/$ref: 'api.yaml#/gone' points to nothing"),
        ('{"$ref": "torn.json"}', "torn.json: line 2, column 6: not JSON"),
        ('{"$ref": "odd.json"}', "odd.json#/$defs/a/type: 'text' is not a type"),
        ('{"propertes": {}}', "did you mean `properties`?"),
        ('{/* a */ "pattern": "\\d"}', "not JSON: Invalid escape"),
        ('{/* a */ "const": 1, "const": 2}', "the key 'const' comes twice"),
        ("absent.module:Person", "there is no file or module named 'absent.module'"),
        ("failing:Person", "importing failing raised ModuleNotFoundError: No module named 'absent'"),
        ("json.py:Person", "another module is already named json"),
        ("failing.py", "name a class in it"),
        ("json.decoder:Absent", "has no 'Absent'; it defines JSONDecodeError"),
    ],
)
def test_what_cannot_be_read_is_named(run, monkeypatch, schema, cause):
    monkeypatch.setattr(sys, "path", [*sys.path])
    files = {"api.yaml": OPENAPI, "torn.json": '{ // é\n"é": x}', "failing.py": "import absent", "json.py": ""}
    files["odd.json"] = '{"$ref": "#/$defs/a", "$defs": {"a": {"type": "text"}}}'
    assert_refused(run("check", schema, files=files), cause)


@pytest.mark.parametrize("name", ["s.json", "s.jsonc", "s"])
def test_comments_and_trailing_commas(verdicts, name):
    text = '// a note\n{"enum": ["//a", /* two\nlines */ 0.12345678901234567890123, "/* b */",],}'
    texts = ['"//a"', '"/* b */"', "0.12345678901234567890123", "0.12345678901234568"]
    assert verdicts(name, texts, {name: text}) == [0, 0, 0, 1]


@pytest.mark.parametrize("schema", ["shop.people:Person", "shop/people.py:Person", "shop.people:SCHEMA"])
def test_a_python_name(verdicts, monkeypatch, schema):
    monkeypatch.setattr(sys, "path", [*sys.path])
    people = "import pydantic\nfrom . import MOST\nclass Person(pydantic.BaseModel):\n    name: str\n"
    people += "    age: int = pydantic.Field(le=MOST)\nSCHEMA = Person.model_json_schema()"
    try:
        assert verdicts(schema, [GOOD, TOO_OLD], {"shop/__init__.py": "MOST = 120", "shop/people.py": people}) == [0, 1]
    finally:
        del sys.modules["shop"], sys.modules["shop.people"]


def test_each_bad_line_is_named(run):
    lines = f'{GOOD}\r\n\r\n{TOO_OLD}\r\n{{"age": 1, "name": "Ada"}}\r\n\ufeff{GOOD}\r\nnone'
    status, _, err = run("check", JSON, "t.jsonl", files={"t.jsonl": lines})
    *faults, summary = err.splitlines()
    assert [fault.split(" at ")[1].split(",")[0] for fault in faults] == ["line 3", "line 4", "line 6"]
    assert faults[1].endswith("it matches with --key-order any")
    assert (status, summary) == (1, "enforcer: lines that do not match: 3 of 5")


def test_lines_from_elsewhere_take_a_flag(run):
    lines = f"{GOOD}\n{GOOD}\n".encode()
    assert run("check", JSON, "-", stdin=lines)[2].endswith("add --lines\n")
    assert run("check", JSON, "-", "--lines", stdin=lines)[1].endswith("matches, 2 in all.\n")
    assert_refused(run("check", JSON, "-", "--lines", stdin=b"\n"), "it holds no values")


def test_a_stored_result_under_a_schema_of_several_files_resumes(run):
    files = {
        "s.json": '{"$id": "urn:s", "properties": {"a": {"$ref": "b%20c.yaml"}, "d": {"$ref": "a.json#/$defs/d"}}}',
        "b c.yaml": "{type: array, items: {$ref: s.json}}",
        "a.json": '{"$defs": {"d": {"const": 0.10}}}',
        "in": '"Hi"',
        "out": '{"line": 1, "input": "Hi", "output": {}, "settings": "9575e279122a"}\n',
    }
    command = ("generate", "--model", "m", "--schema", "s.json", "--prompts", "in", "--output", "out")
    assert run(*command, files=files) == (0, "", "")
