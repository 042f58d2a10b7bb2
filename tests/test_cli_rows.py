"""Templates, system messages and resuming, for `generate` and `classify`, on a model that only repeats its prompt."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from enforcer.hosting import Answer
from enforcer_cli import _generate, main
from support import accepts

ROWS = ["é", {"id": 1, "prompt": "b"}, "é", "c\u2028"]


class Echo:
    has_chat_template, cannot_drop, cannot_see, max_keep, max_rows = True, "", "it is blind", 1, 1

    def __init__(self):
        self.loads, self.prompts, self.faults = 0, [], {}

    def load(self, arguments, **sampling):
        self.loads += 1
        return self

    def reply(self, task):
        prompt = [{"role": "user", "content": task.prompt}] if isinstance(task.prompt, str) else task.prompt
        if fault := self.faults.get(text := prompt[-1]["content"]):
            raise fault
        self.prompts.append(prompt)
        return Answer(value=text, text=text)

    def take_texts(self):
        prompts, self.prompts = self.prompts, []
        return [prompt[-1]["content"] for prompt in prompts]


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_generate, "load_model", (echo := Echo()).load)
    monkeypatch.setattr(_generate, "_replies", lambda model, tasks, _: [*map(model.reply, tasks)])
    return echo


def generate(rows, *options, constraint=("--regex", "a")):
    text = rows if isinstance(rows, str) else "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    Path("in").write_text(text, encoding="utf-8")
    return main(["generate", "--model", "m", *constraint, "--prompts", "in", *options])


def resume(rows=ROWS, *options, **constraint):
    return generate(rows, "--output", "out", *options, **constraint)


def results(name="out"):
    return [
        (row["line"], row["input"], row.get("output")) for row in map(json.loads, Path(name).read_bytes().splitlines())
    ]


def test_a_template_fills_only_its_own_fields(model):
    row = '{"text": "{id} {{id}} {0} \\\\1", "id": 7, "full name": [0.10000000000000000001, {"é": null}]}'
    assert generate(row, "--template", 'Like {"a": {id}} or {}, {{id}}: {text} {full name}', "--system", "{id}") == 0
    text = 'Like {"a": 7} or {}, {id}: {id} {{id}} {0} \\1 [0.10000000000000000001, {"é": null}]'
    assert model.prompts == [[{"role": "system", "content": "{id}"}, {"role": "user", "content": text}]]


def test_a_text_is_the_field_text(model):
    assert generate(["{text}"], "--template", "<{text}>") == 0
    assert main(["generate", "--model", "m", "--regex", "a", "--template", "<{text}>", "{b}"]) == 0
    assert model.take_texts() == ["<{text}>", "<{b}>"]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([{"a": "x"}, {"b": "x"}], ("--template", "{a}"), "in: line 2: there is no field 'a', only ['b']"),
        ([{"a": None}], ("--template", "{a}"), "line 1: the field 'a' is null"),
        ([["a"], ["b"]], ("--template", "{a}"), "line 1: expected a text or an object"),
        (["a"], ("--template", "{{text}}"), "--template names no field"),
        ([[{"role": "system", "content": "a"}]], ("--system", "b"), "line 1: it has a system message of its own"),
        (["a"], ("--system", "b", "--raw"), "--raw"),
        (["a"], ("--output", "."), "not a plain file"),
        (["a"], ("--output", "absent/out"), "No such file"),
        (["a"], ("--output", "in"), "in: line 1 is not a result"),
    ],
)
def test_a_mistake_shows_before_the_model_loads(model, capsys, rows, options, cause):
    assert (generate(rows, *options), model.loads) == (2, 0)
    assert cause in capsys.readouterr().err


def test_a_run_killed_at_any_byte_is_finished_with_only_the_rows_that_it_lacks(model):
    texts = ["é", "b", "é", "c\u2028"]
    assert (resume(), model.take_texts()) == (0, texts)
    assert results() == list(zip([1, 2, 3, 4], ROWS, texts, strict=True))
    whole = Path("out").read_bytes()
    for length in range(len(whole.split(b"\n")[0]) + 30):
        Path("out").write_bytes(whole[:length])
        assert (resume(), model.take_texts()) == (0, texts[whole[: length + 1].count(b"\n") :])
        assert Path("out").read_bytes() == whole
    model.loads = 0
    assert (resume(), model.loads) == (0, 0)


def test_failed_and_interrupted_rows_are_done_again_in_their_place(model):
    model.faults = {"b": RuntimeError("too long"), "c\u2028": KeyboardInterrupt()}
    assert resume() == 130
    assert [output for *_, output in results()] == ["é", None, "é"]
    model.faults, model.prompts = {}, []
    assert (resume(ROWS, "--max-context", "9000"), model.take_texts()) == (0, ["b", "c\u2028"])
    assert [output for *_, output in results()] == ["é", "b", "é", "c\u2028"]


def test_results_follow_their_inputs_when_the_file_changes(model, capsys):
    resume()
    model.prompts = []
    Path("out").write_bytes(b"\xef\xbb\xbf" + Path("out").read_bytes().replace(b"\n", b"\r\n"))
    assert (resume('"new"\n{"prompt":"b","id":1}\n\n"\\u00e9"\n"c!"'), model.take_texts()) == (0, ["new", "c!"])
    assert results() == [(1, "new", "new"), (2, ROWS[1], "b"), (4, "é", "é"), (5, "c!", "c!")]
    assert results("out.old") == [(3, "é", "é"), (4, "c\u2028", "c\u2028")]
    assert "moved to out.old: 2" in capsys.readouterr().err


def test_results_of_another_task_are_not_mixed_in(model, capsys):
    schema = Path("schema.json")
    schema.write_text('{"type": "integer"}')
    task = {"constraint": ("--schema", "schema.json")}
    assert resume(["1"], **task) == 0
    before = Path("out").read_bytes()
    assert resume(["1", "2"], "--system", "Be brief.", **task) == 2
    schema.write_text('{"type": "number"}')
    assert resume(["1", "2"], **task) == 2
    assert capsys.readouterr().err.count("out: line 1 was made with another model, task or options") == 2
    assert Path("out").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels.txt", "a\nb\na\n", "labels.txt: the label 'a' is given 2 times"),
        ("labels.txt", "\n", "there are no labels"),
        ("labels.yaml", "- 1\n- 2", "must be strings: 1"),
        ("labels.json", '["a",]', "line 1, column 6: not JSON"),
        ("labels.csv", "a,b", "a table is not read"),
    ],
)
def test_bad_labels_show_before_the_model_loads(model, capsys, name, content, cause):
    Path(name).write_text(content)
    assert main(["classify", "--model", "m", "--labels", name, "Hi"]) == 2
    assert cause in capsys.readouterr().err


def test_an_array_over_several_lines_is_a_file_of_rows(model):
    assert resume(json.dumps(ROWS, indent=1)) == 0
    assert [result[:2] for result in results()] == [*enumerate(ROWS, 1)]


def table(content, *options, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return main(["generate", "--model", "m", "--regex", "a", "--prompts", name, *options])


CELLS = st.text('a,;\t"\n\\né ', min_size=1).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    prompts=st.lists(CELLS, min_size=1, max_size=3),
    others=st.sampled_from([[], ["id"], ["", "Name, in full"]]),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    name=st.sampled_from(["in.csv", "in.TSV", "in.txt"]),
)
def test_a_table_gives_the_cells_that_were_written(model, prompts, others, separator, quoting, encoding, name):
    rows = [[*others, "Prompt "], *([*others, prompt] for prompt in prompts)]
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    assert (table(text.getvalue().encode(encoding), name=name), model.take_texts()) == (0, prompts)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("in.csv", '"prompt"\n"C:\\new\\table"\n', ["C:\\new\\table"]),
        ("in", '"prompt"\n"C:\\new\\table"\n', ["C:\\new\\table"]),
        ("in.jsonl", '"prompt"\n"a\\nb"\n', ["prompt", "a\nb"]),
        ("in", '"Say \\"a\\", prompt, b"\n', ['Say "a", prompt, b']),
        ("in.csv", "sep=|\nid|prompt|\n1|a, b|\n\n  \n||\n2| c", ["a, b", "c"]),
        ("in.csv", "prompt\n" + "x" * 200_000, ["x" * 200_000]),
        ("in.csv", "# From: a\n# To: b\nid,prompt\n1,a", ["a"]),
        ("in.csv", "Sales, by month;\n;\nid;prompt\n1;a, b", ["a, b"]),
        ("in.json", '[{"prompt": "a", "role": "cook"}, "b"]', ["a", "b"]),
        ("in.json", '[[{"role": "user", "content": "a"}], "b"]', ["a", "b"]),
        ("in.json", '[{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]', ["b"]),
    ],
    ids=range(11),
)
def test_each_form_of_file_is_known(model, name, content, texts):
    assert (table(content, name=name), model.take_texts()) == (0, texts)


def test_a_tables_cells_stay_text_and_its_rows_resume(model):
    content, options = 'Id;Note\r\n007;"é\r\nb"\r\n1,50\r\n'.encode("cp1252"), ("--template", "{id}:{note}")
    for texts in (["007:é\nb", "1,50:"], []):
        assert (table(content, *options, "--encoding", "cp1252", "--output", "out"), model.take_texts()) == (0, texts)
    assert [result[:2] for result in results()] == [(2, {"Id": "007", "Note": "é\nb"}), (4, {"Id": "1,50", "Note": ""})]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.csv", "id,prompt\n1,a, b", "line 2: it has 3 cells, and line 1 names 2 columns"),
        ("in.csv", 'prompt\na\n"b\nc', "line 3: unexpected end of data"),
        ("in.csv", "prompt,prompt\na,b", "two columns are named 'prompt'"),
        ("in.csv", "id,kind\n1,prompt\n2,a", "remove any title"),
        ("in.csv", b"prompt\ncaf\xe9", "line 2 is not UTF-8 text: save the file as UTF-8, or give its --encoding"),
        ("in.json", '[\n"a",\n"b" "c"]', "line 3: column 5: not JSON"),
        ("in.jsonl", '"a"\n"Hi \\ud83d"', "line 2: the prompt has the lone surrogate \\ud83d"),
        ("in.json", '["a", [{"role": "user", "content": "\\udc00"}]]', "item 2: item 0 has the lone surrogate"),
    ],
)
def test_a_bad_file_is_refused_at_its_place(model, capsys, name, content, cause):
    assert (table(content, name=name), model.loads) == (2, 0)
    assert cause in capsys.readouterr().err


class Quoter(Echo):
    """Writes its prompt as a JSON string, if the constraint lets it."""

    def reply(self, task):
        if not accepts(task.constraint, text := json.dumps(task.prompt)):
            raise RuntimeError("no span")
        return Answer(value=text, text=text)


QUOTE = ("--schema", '{"type": "string", "format": "quote"}')


def test_each_row_quotes_its_own_source(model, monkeypatch):
    monkeypatch.setattr(_generate, "load_model", Quoter().load)
    rows = [{"prompt": "Ada", "body": body} for body in ("Ada wrote.", "Bob wrote.", "To Ada.")]
    assert resume(rows, "--source", "{body}", constraint=QUOTE) == 2
    assert [output for _, _, output in results()] == ["Ada", None, "Ada"]


def test_a_resumed_run_knows_its_source_and_referenced_files(model, monkeypatch):
    monkeypatch.setattr(_generate, "load_model", Quoter().load)
    files = {"doc": "To Ada.", "quote.json": QUOTE[1]}
    for changes, status in [({}, 0), ({}, 0), ({"doc": "Ada"}, 2), ({"quote.json": '{"format": "quote"}'}, 2)]:
        for name, content in (files | changes).items():
            Path(name).write_text(content)
        assert resume(["Ada"], "--source", "doc", constraint=("--schema", '{"$ref": "quote.json"}')) == status


@pytest.mark.parametrize(
    ("constraint", "source", "cause"),
    [
        (QUOTE, "body", "there is no file 'body'; a row's field goes in braces"),
        (QUOTE, "{body}", "line 1: there is no field 'body', only ['text']; --source says"),
        (("--schema", '{"type": "string"}'), "{text}", "--source applies only to a schema that has"),
        (("--regex", "a"), "{text}", "--source applies only to --schema"),
    ],
)
def test_a_bad_source_is_found_before_the_model_loads(model, capsys, constraint, source, cause):
    assert (generate(["a"], "--source", source, constraint=constraint), model.loads) == (2, 0)
    assert cause in capsys.readouterr().err
