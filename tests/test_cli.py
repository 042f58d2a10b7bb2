"""`enforcer check` and `enforcer serve`, and every error that needs no model."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import enforcer
from cli_support import GOOD, JSON, SCHEMA, TOO_OLD, assert_refused, run_fixture  # noqa: F401
from limit_support import FLAGS, ROOMY, limits_used

ROOT = Path(__file__).parents[1]
YAML = """\
type: object
properties:
  name: {enum: [Zoë, Ada]}  # a comment
  age:
    type: integer
    maximum: 120
required: [name, age]
"""


def test_check_explains_each_keyword(run):
    status, out, err = run("check", '{"type": "string", "format": "colour", "maxlength": 3}')
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "keyword      status      detail",
        "#/type       enforced",
        "#/format     annotation  unknown format 'colour'",
        "#/maxlength  annotation  unknown keyword; did you mean `maxLength`?",
    ]


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (TOO_OLD, """line 1, column 26, after '"name": "Zoë", "age": 13': found '6', expected '}'"""),
        ('\n{\n  "name": "Zoé"', """line 3, column 14, after '"name": "Zo': found 'é', expected"""),
        ('{"name": "Ada"', "found the end, expected ','"),
        ("", "line 1, column 1: found the end, expected '{'"),
        ('{"age": 1, "name": "Ada"}', "; it matches with --key-order any\n"),
        ('{"name": "Ada", "age": 1, "x": 2}', "; it matches with --extra-keys allow\n"),
    ],
)
def test_check_says_where_a_text_goes_wrong(run, text, ending):
    status, _, err = run("check", JSON, text)
    assert (status, err.count("\n")) == (1, 1)
    assert ending in err


def test_check_takes_the_schemas_options(run):
    assert run("check", JSON, '{"age": 1, "name": "Ada"}', "--key-order", "any")[0] == 0
    assert run("check", JSON, GOOD, "--whitespace", "compact")[0] == 1


def test_the_text_may_be_a_file_or_standard_input(run):
    assert run("check", JSON, "out", files={"out": (GOOD + "\r\n").encode("utf-16")})[1].endswith("OK: out matches.\n")
    assert "standard input goes wrong" in run("check", JSON, "-", stdin=TOO_OLD.encode())[2]
    assert run("check", "-", GOOD, stdin=YAML.encode())[0] == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(("name", "text"), [("s.json", JSON), ("s.YML", YAML), ("s.txt", JSON), ("s", "---\n" + YAML)])
def test_schema_files_as_people_save_them(run, name, text, encoding):
    files = {name: text.replace("\n", "\r\n").encode(encoding)}
    assert run("check", name, GOOD, files=files) == run("check", JSON, GOOD)


@pytest.mark.parametrize(
    "wrapped",
    [
        {"type": "json_schema", "json_schema": {"name": "p", "strict": True, "schema": SCHEMA}},
        {"model": "m", "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
        {"text": {"format": {"type": "json_schema", "name": "p", "schema": SCHEMA}}},
        {"name": "p", "schema": SCHEMA},
        {"type": "function", "function": {"name": "p", "parameters": SCHEMA}},
        [{"type": "function", "name": "p", "parameters": SCHEMA}],
        {"tools": [{"name": "p", "input_schema": SCHEMA}]},
    ],
)
def test_a_wrapped_schema_is_unwrapped(run, wrapped):
    assert run("check", json.dumps({"tools": wrapped} if isinstance(wrapped, list) else wrapped), GOOD) == run(
        "check", JSON, GOOD
    )


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ('{"type": "json_object"}', '{"a": 1}', "[]"),
        ('{"type": "function", "function": {"name": "now"}}', "{}", '{"a": 1}'),
        ('{"properties": {"a": {"const": 1}}, "schema": {}, "parameters": {}}', '{"a": 1}', '{"a": 2}'),
        ('{"const": 0.12345678901234567890123}', "0.12345678901234567890123", "0.12345678901234568"),
        (r'const: "\ud83e\udd8a"', '"🦊"', '"a"'),
        ("enum: [no, on]", '"no"', "false"),
        ("enum: [2024-01-02, 12:30]", '"12:30"', "750"),
        ("{type: integer, maximum: 1e3}", "1000", "1001"),
        ("properties: {200: {const: ~}}\nrequired: ['200']", '{"200": null}', '{"200": 1}'),
        ("$defs: {a: &a {type: integer}}\n<<: *a\nminimum: 2", "2", '"2"'),
    ],
)
def test_what_a_schema_file_means(run, schema, good, bad):
    name = "s.json" if schema.startswith('{"') else "s.yaml"
    assert (run("check", name, good, files={name: schema})[0], run("check", name, bad)[0]) == (0, 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("s.json", '{\n"type": string}', "line 2, column 9: not JSON"),
        ("s.json", '{"type": "string", "type": "null"}', "the key 'type' comes twice"),
        ("s.json", '{\n"const": "é"}'.encode("cp1252"), "line 2 is not UTF-8"),
        ("s.json", "# a note\n{}", "line 1, column 1: not JSON: Invalid value, at '# a note'"),
        ("s.json", " \n", "it is empty"),
        ("s.json", "[" * 100_000, "it is nested too deeply"),
        ("s.json", '{"type": "integer", "minimum": 2, "maximum": 1}', "#: unsatisfiable"),
        ("s.json", '[{"name": "a"}, {"name": "b"}]', "it holds a list of 2 definitions"),
        (
            "s.json",
            '{"type": "json_schema", "json_schema": {"name": "a"}}',
            "this `json_schema` response format has no `schema`",
        ),
        ("s.yaml", "a: 1\n\tb: 2", "line 2, column 1"),
        ("s.yaml", "type: string\ntype: 'null'", "line 2, column 1: the key 'type' comes twice"),
        ("s.json", '{"const": 1e99999999999999999999}', "the exponent of 1e99999999999999999999 is too large"),
        ("s.yaml", "const: !!bool maybe", "line 1, column 8: this value is no !!bool"),
        ("s.yaml", "const: !!timestamp soon", "line 1, column 8: this value is no !!timestamp"),
        ("s.yaml", "const: !!int [1]", "line 1, column 8: this value is no !!int"),
        ("s.yaml", r'const: "\UFFFFFFFF"', r"a \U escape is beyond"),
        ("s.yaml", "enum: [01234]", "line 1, column 8: 01234 may be text, decimal or octal"),
        ("s.yaml", "type: string\n---\ntype: array", "expected one YAML document, and found 2"),
        ("s.yaml", "a: 1\nb: \x01", "line 2: YAML does not allow the character U+0001"),
        ("s.yaml", "some words", "a schema is an object or a boolean"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_schema_file_is_named_with_the_cause(run, name, content, cause):
    assert_refused(run("check", name, files={name: content}), f"{name}: {cause}")


GENERATE = ("generate", "--model", "unused.gguf")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "required"),
        (("check", "absent.json"), "absent.json: No such file"),
        (("check", "{}", "absent.json"), "absent.json: No such file"),
        (("check", "-", "-"), "only one of"),
        ((*GENERATE, "Hi"), "--schema --regex --choice --grammar"),
        ((*GENERATE, "--regex", "a"), "PROMPT --prompts"),
        ((*GENERATE, "--regex", "a", ""), "the prompt is empty"),
        ((*GENERATE, "--regex", "(a", "Hi"), "--regex: "),
        ((*GENERATE, "--regex", "a", "--key-order", "any", "Hi"), "--key-order applies only to --schema"),
        ((*GENERATE, "--regex", "a", "--max-tokens", "0", "Hi"), "--max-tokens: expected a whole number"),
        ((*GENERATE, "--regex", "a", "--temperature", "nan", "Hi"), "--temperature must be"),
        ((*GENERATE, "--regex", "a", "--seed", "-1", "Hi"), "--seed must be"),
        ((*GENERATE, "--regex", "a", "--lexer", "longest", "Hi"), "--lexer applies only to --grammar"),
        ((*GENERATE, "--grammar", "absent.lark", "Hi"), "absent.lark: No such file"),
    ],
)
def test_bad_arguments_are_one_line(run, arguments, cause):
    assert_refused(run(*arguments), cause)


def test_a_grammars_syntax_error_keeps_its_caret(run, tmp_path):
    (tmp_path / "g.lark").write_text('start: "a"{2}')
    status, _, err = run(*GENERATE, "--grammar", str(tmp_path / "g.lark"), "Hi")
    shown = ['    start: "a"{2}', "              ^", 'The text is valid with syntax="llguidance".']
    assert (status, err.splitlines()[1:]) == (2, shown)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('"a"\n\n{"prompt": "b",}', "line 3: column 1"),
        ('{"question": "a"}', "line 1: expected one of `prompt` and `messages`, and found the keys ['question']"),
        ('{"prompt": "a", "messages": []}', "line 1: expected one of"),
        ('{"prompt": 5}', "line 1: a prompt is a text or a list of messages"),
        ('{"messages": [{"role": "user"}]}', "line 1: item 0 is {'role': 'user'}"),
        ('[{"role": "USER", "content": "a"}]', "line 1: item 0 has the role 'USER'; the roles are system,"),
        ('{"prompt": null}', "line 1: a prompt is a text or a list of messages, and not empty; found None"),
        ("\n", "it holds no rows"),
    ],
)
def test_a_bad_prompt_is_found_before_the_model_loads(run, lines, cause):
    result = run(*GENERATE, "--regex", "a", "--prompts", "p.jsonl", files={"p.jsonl": lines})
    assert_refused(result, f"p.jsonl: {cause}")


@pytest.mark.parametrize(
    ("arguments", "missing", "extras"),
    [
        ((*GENERATE, "--regex", "a", "Hi"), "llama_cpp", "llama-cpp"),
        (("generate", "--model", "m", "--regex", "a", "Hi"), "torch", "transformers"),
        (("serve", "--model", "m"), "enforcer_server", "server,transformers"),
    ],
)
def test_a_missing_extra_is_named(run, monkeypatch, arguments, missing, extras):
    monkeypatch.setitem(sys.modules, missing, None)
    assert_refused(run(*arguments), f"pip install 'byte-enforcer[{extras}]'")


def test_a_misspelt_keyword_is_warned_of(run):
    err = run(*GENERATE, "--schema", '{"type": "string", "maxlength": 3}', "Hi")[2]
    assert err.startswith("enforcer: warning: #/maxlength: unknown keyword; did you mean `maxLength`?\n")


@pytest.mark.parametrize(
    ("field", "text", "amount"),
    [
        ("memory", "1048576", 1 << 20),
        ("memory", "1.5 GiB", 3 << 29),
        ("memory", "64mb", 64_000_000),
        ("memory", "2Gi", 2 << 30),
        ("work", "20_000_000", 20_000_000),
        ("work", "1.1G", 1_100_000_000),
    ],
)
def test_a_limit_is_read_as_people_write_it(run, monkeypatch, field, text, amount):
    seen = limits_used(monkeypatch)
    monkeypatch.setattr("enforcer.constraints.compiler.compile", enforcer.compile)  # `check` compiles through this one
    assert run("check", JSON, TOO_OLD, f"--{field}-limit", text)[0] == 1
    assert seen == {enforcer.Limits(**{field: amount})}


@pytest.mark.parametrize(
    ("field", "text"),
    [*(("memory", text) for text in ("", "0", "0.1", "-1", "lots", "1,5GB", "5iB", "MiB")), ("work", "5MB")],
)
def test_a_bad_limit_is_refused_with_an_example(run, field, text):
    result = run(*GENERATE, "--regex", "a", f"--{field}-limit={text}", "Hi")
    assert_refused(result, f"--{field}-limit: expected a {'size' if field == 'memory' else 'count'} such as ")


def test_the_work_limit_refuses_a_constraint_before_the_model_is_loaded(run):
    assert_refused(run(*GENERATE, "--regex", "a", "--work-limit", "1", "Hi"), "the limit on work")


def test_serve_has_a_flag_for_each_option(run, monkeypatch):
    import enforcer_server

    parameters, calls = inspect.signature(enforcer_server.serve).parameters, []
    monkeypatch.setattr(enforcer_server, "serve", lambda model, **options: calls.append({"model": model, **options}))
    monkeypatch.setenv("ENFORCER_API_KEY", "from the environment")
    options = {"model": "m", "host": "::1", "port": 0, "device": "cpu", "api_key": "k", "reasoning": "think"}
    options |= {"tool_style": "mistral", "max_context": 9, "max_queue": 2, "max_body_bytes": 99}
    options |= {"served_model_name": "small", "grace_period": 0.5, "seed": 0, "max_images": 3}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    options |= {"limits": ROOMY, "describe": True, "draft": True, "search": False, "end_loops": True}
    assert options.keys() == parameters.keys()
    assert run("serve", *flags, *FLAGS, "--describe", "--draft", "--no-search", "--end-loops")[0] == 0
    assert run("serve", "--model", "m", "--reasoning", "<a>", "</a>")[0] == 0
    defaults = {"model": "m", "max_context": parameters["max_context"].default, "api_key": "from the environment"}
    assert calls == [
        options,
        {
            **defaults,
            "reasoning": ("<a>", "</a>"),
            "limits": enforcer.Limits(),
            **dict.fromkeys(("describe", "end_loops"), False),
        },
    ]


def test_an_empty_key_does_not_open_the_server(run, monkeypatch):
    monkeypatch.setenv("ENFORCER_API_KEY", "")
    assert_refused(run("serve", "--model", "unused.gguf", "--port", "0"), "api_key is empty")


def test_the_module_runs_without_a_host_and_writes_utf8():
    path = os.pathsep.join([str(ROOT), str(ROOT / "integrations")])
    command = [sys.executable, "-X", "importtime", "-m", "enforcer_cli", "check", '{"名": 1, "const": 1}', "2"]
    done = subprocess.run(
        command, capture_output=True, env={**os.environ, "PYTHONPATH": path, "PYTHONIOENCODING": "ascii"}, check=False
    )
    assert done.returncode == 1
    assert "#/名" in done.stdout.decode()
    assert not {b"torch", b"transformers", b"fastapi"} & set(done.stderr.split())
