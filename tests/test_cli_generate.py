"""`enforcer generate` on transformers: once with a real model, and otherwise with small random weights."""

import json
import re
import shutil
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

from enforcer import JsonSchema, generation
from enforcer_cli import main
from enforcer_transformers import classify, generate
from limit_support import FLAGS, ROOMY, limits_used
from server_support import served, uses_completions

PERSON = '{"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "type": "object"}'
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A model with no chat template, one token for each byte, and a context of 64."""
    folder = tmp_path_factory.mktemp("tiny")
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({text: i for i, text in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>").save_pretrained(folder)
    config = transformers.LlamaConfig(vocab_size=257, eos_token_id=256, max_position_embeddings=64, **SIZES)
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def run(capsys, tiny):
    def run(*arguments, model=tiny):
        capsys.readouterr()
        return main(["generate", "--model", model, *map(str, arguments)]), *capsys.readouterr()

    return run


def test_a_real_model_answers_and_the_trace_shows_what_it_wanted(run):
    prompt = "Ada is 36 years old. Give her name and age as JSON."
    status, out, err = run("--schema", PERSON, "--trace", prompt, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    assert (status, json.loads(out)) == (0, {"name": "Ada", "age": 36})
    assert re.search(r"^0 +'\{.*' +0\.\d{3} +'.+' +0\.\d{3}$", err, re.MULTILINE)
    assert re.search(r"^\d+ +'age' +[01]\.\d{3}$", err, re.MULTILINE)


def test_describe_puts_the_description_in_the_prompt(run):
    prompt = "Is ice cold? " * 4
    assert run("--choice", "a", prompt)[0] == 0
    length = len(f'Answer with exactly "a".\n\n{prompt}')  # a token for each byte, and more than the context holds
    assert f"the prompt has {length} tokens" in run("--choice", "a", "--describe", prompt)[2]


def test_earlier_calls_in_a_file_of_prompts_reach_the_model(run, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "chat")
    (folder / "chat_template.jinja").write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    call = {"function": {"name": "wait", "arguments": '{"minutes": 5}'}}
    (tmp_path / "prompts").write_text(json.dumps([{"role": "assistant", "content": None, "tool_calls": [call]}]))
    status, _, err = run("--choice", "a", "--prompts", tmp_path / "prompts", model=str(folder))
    written = '<tool_call>\n{"name": "wait", "arguments": {"minutes": 5}}\n</tool_call>'
    assert status != 0
    assert f"the prompt has {len(written)} tokens" in err  # one for each byte, and more than the context holds


def test_choices(run):
    assert run("--choice", "oui", "--choice", "été", "Hi")[:2] in [(0, "oui\n"), (0, "été\n")]


@pytest.mark.parametrize("grammar", ['start: "a" ("b" | "c")\n', '# GBNF\nroot ::= "a" [bc]\n'])
def test_a_grammar_in_either_syntax(run, tmp_path, grammar):
    (tmp_path / "grammar").write_text(grammar, encoding="utf-16", newline="\r\n")
    assert run("--grammar", tmp_path / "grammar", "Hi")[1] in ("ab\n", "ac\n")


def test_a_grammar_with_its_syntax_or_its_lexer_named(run, tmp_path):
    (tmp_path / "tokens").write_text('start: "a"{2} <end>')  # a token that only the model's tokenizer has
    assert run("--grammar", tmp_path / "tokens", "--syntax", "llguidance", "Hi")[1] == "aa\n"
    (tmp_path / "ranks").write_text('start: LOW "!" | HIGH "?"\nLOW: /a/\nHIGH.2: "a"')
    assert run("--grammar", tmp_path / "ranks", "--lexer", "longest", "Hi")[1] == "a?\n"


def test_a_seed_repeats_a_sample_with_or_without_a_trace(run):
    sampled = ("--regex", "[a-z]{20}", "--temperature", 1, "Hi")
    first = run(*sampled, "--seed", 1)[1]
    assert first == run(*sampled, "--seed", 1, "--trace")[1]
    assert first != run(*sampled, "--seed", 2)[1]


def test_sampling_is_not_overruling(run):
    # After the bans that keep UTF-8 valid, the likeliest token is often allowed, and is seldom the one sampled.
    err = run("--regex", "(?s).{12}", "--temperature", 5, "--seed", 1, "--trace", "Hi")[2]
    overruled, steps = map(int, re.search(r"at (\d+) of (\d+) tokens", err).groups())
    assert 0 < overruled < steps - 1


def test_the_budget_leaves_a_valid_output_and_an_error(run):
    status, out, err = run("--regex", "[a-z]+!", "--max-tokens", 4, "Hi")
    assert status == 2
    assert re.fullmatch(r"[a-z]{1,2}!\n", out)
    assert "was cut short to fit --max-tokens" in err


@pytest.mark.parametrize("constraint", [("--regex", "1"), ("--schema", '{"enum": [1]}')])
def test_the_limits_hold_for_the_check_the_output_and_the_trace(run, monkeypatch, constraint):
    seen = limits_used(monkeypatch)
    assert run(*constraint, "--trace", *FLAGS, "Hi")[:2] == (0, "1\n")
    assert seen == {ROOMY}


def test_a_file_gives_a_line_for_each_prompt_even_if_one_fails(run, tmp_path):
    messages = [{"role": "user", "content": "Hi"}]
    inputs = ["a\u2028b", {"prompt": "x" * 70}, {"messages": messages}, {"id": "é", "output": 1, "prompt": "c"}]
    text = "\r\n\r\n".join(json.dumps(value, ensure_ascii=False) for value in inputs)
    (tmp_path / "p.jsonl").write_bytes(text.encode("utf-8-sig"))
    status, out, err = run(
        "--schema", '{"const": {"a": [1, "b c"]}}', "--whitespace", "compact", "--prompts", tmp_path / "p.jsonl"
    )
    rows = [json.loads(line) for line in out.split("\n")[:-1]]
    assert status == 2
    assert [(row["line"], row["input"]) for row in rows] == list(zip([1, 3, 5, 7], inputs, strict=True))
    assert rows[0]["output"] == rows[3]["output"] == {"a": [1, "b c"]}
    assert "no chat template" in rows[2]["error"]
    assert "p.jsonl: line 3: the prompt has 70 tokens, and the context holds 64" in err


def test_rows_run_in_batches_and_give_what_each_gives_alone(run, tmp_path, monkeypatch):
    (tmp_path / "p.csv").write_text("prompt\na\nbcd\nef\nghij\nk\n")
    sizes, write = [], generation.write
    monkeypatch.setattr(
        generation, "write", lambda *given, **more: sizes.append(len(given[1])) or write(*given, **more)
    )
    command = ("--regex", "[a-z]{9}", "--temperature", 1, "--seed", 1, "--prompts", tmp_path / "p.csv")
    assert run(*command, "--batch-size", 3)[:2] == (0, run(*command, "--batch-size", 1)[1])
    assert sizes == [3, 2, 1, 1, 1, 1, 1]


def test_a_row_that_was_cut_short_fails_and_a_later_run_does_it_again(run, tmp_path):
    (tmp_path / "in").write_text('"Hi"')
    command = ("--regex", "[a-z]{5}|0", "--prompts", tmp_path / "in", "--output", tmp_path / "out")
    assert run(*command, "--max-tokens", 3)[0] == 2
    row = json.loads((tmp_path / "out").read_text())
    assert ("cut short" in row["error"], row["cut_short"], "output" in row) == (True, "0", False)
    assert run(*command, "--max-tokens", 9)[0] == 0
    assert len(json.loads((tmp_path / "out").read_text())["output"]) == 5


def test_results_in_the_first_format_resume_whole(run, tmp_path):
    stored = (Path(__file__).parent / "data/results-v1.jsonl").read_bytes()
    (tmp_path / "out").write_bytes(stored)
    (tmp_path / "in").write_text('"Ada"\n{"id": 2, "prompt": "Bo é"}\n"Cy"', encoding="utf-8")
    files = ("--prompts", tmp_path / "in", "--output", tmp_path / "out")
    assert run("--schema", '{"type":"string"}', *files, model="HuggingFaceTB/SmolLM2-135M-Instruct")[0] == 0
    assert json.loads((tmp_path / "out").read_bytes().removeprefix(stored))["input"] == "Cy"


def test_a_raw_template_is_the_callers_own_and_a_row_is_text(run, tmp_path):
    (tmp_path / "in").write_text(json.dumps("<end>" * 13))
    err = run("--choice", "a", "--raw", "--template", "<end>{text}", "--prompts", tmp_path / "in")[2]
    assert f"the prompt has {1 + 5 * 13} tokens" in err


def test_a_text_output_is_a_json_string_in_a_file(run, tmp_path):
    (tmp_path / "p.jsonl").write_text('"Hi"')
    status, out, _ = run("--choice", '1\n"', "--prompts", tmp_path / "p.jsonl")
    assert (status, out.count("\n"), json.loads(out)["output"]) == (0, 1, '1\n"')


@uses_completions
@pytest.mark.parametrize("favourite", [256, 257], ids=["the tokenizer's", "the model's"])
def test_the_command_and_the_server_stop_at_either_end_token(run, tiny, tmp_path, favourite):
    folder = shutil.copytree(tiny, tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens("<other>", special_tokens=True)
    tokenizer.save_pretrained(folder)
    config = transformers.PhiConfig(vocab_size=258, eos_token_id=257, **SIZES)  # its head has a bias
    model = transformers.PhiForCausalLM(config)
    model.lm_head.bias.data[[favourite, tokenizer.convert_tokens_to_ids("a")]] = torch.tensor([20.0, 10.0])
    model.save_pretrained(folder)

    assert run("--regex", "a{1,5}", "Hi", model=str(folder))[:2] == (0, "a\n")
    with served(folder) as client:
        body = {"structured_outputs": {"regex": "a{1,5}"}}
        reply = client.completions.create(model=str(folder), prompt="Hi", temperature=0, extra_body=body)
    assert reply.choices[0].text == "a"


def test_a_model_that_cannot_be_loaded_is_one_line(run, tmp_path):
    status, out, err = run("--regex", "a", "Hi", model=str(tmp_path))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith(f"enforcer: error: cannot load {tmp_path}: ")


@pytest.fixture
def roomy(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "roomy")
    transformers.AutoConfig.from_pretrained(folder, max_position_embeddings=200).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("labels", "oui\r\n\r\n été \r\n", ["oui", "été"]),
        ("labels", '["oui", "été"]', ["oui", "été"]),
        ("labels.yml", "no: not at all\n1:", {"no": "not at all", "1": None}),
    ],
)
def test_classify_gives_what_the_function_gives(capsys, roomy, tmp_path, name, content, labels):
    (tmp_path / name).write_bytes(content.encode("utf-8-sig"))
    options = ["--labels", str(tmp_path / name), "--question", "Why?", "--template", "<{text}>"]
    assert main(["classify", "--model", str(roomy), *options, "{a}"]) == 0
    model, tokenizer = (
        kind.from_pretrained(roomy) for kind in (transformers.LlamaForCausalLM, transformers.AutoTokenizer)
    )
    chances = classify(model, tokenizer, "<{a}>", labels, question="Why?")
    assert json.loads(capsys.readouterr().out) == {"label": max(chances, key=chances.get), "probabilities": chances}


def test_classify_gives_a_batch_what_the_function_gives(capsys, roomy, tmp_path):
    texts = ["a", "longer, by far", "mid"]
    (tmp_path / "t.tsv").write_text("\n".join(["Text", *texts]))
    assert main(["classify", "--model", str(roomy), "--label=a", "--label=bc", "--texts", str(tmp_path / "t.tsv")]) == 0
    loaded = (kind.from_pretrained(roomy) for kind in (transformers.LlamaForCausalLM, transformers.AutoTokenizer))
    found = [json.loads(line)["probabilities"] for line in capsys.readouterr().out.splitlines()]
    assert found == [pytest.approx(chances, abs=1e-5) for chances in classify(*loaded, texts, ["a", "bc"])]


def test_classify_resumes_a_file_and_takes_a_system_message(capsys, roomy, tmp_path):
    texts, out = tmp_path / "texts", tmp_path / "out"
    texts.write_text('{"text": "a"}\n' + json.dumps("x" * 80))
    command = ["classify", "--model", str(roomy), "--label", "a", "--label", "b", "--system", "s" * 40]
    command += ["--texts", str(texts), "--output", str(out)]
    assert main(command) == 2
    assert "takes no system message" in capsys.readouterr().err
    (roomy / "chat_template.jinja").write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    assert main([*command, "--max-context", "150"]) == 2
    first, failed = out.read_text().splitlines()
    assert "the context holds 150" in json.loads(failed)["error"]
    texts.write_text('{"text": "a"}\n' + json.dumps("x" * 60))
    assert main(command) == 0
    kept, second = out.read_text().splitlines()
    assert (kept, json.loads(second)["probabilities"].keys()) == (first, {"a", "b"})


def test_details_add_the_report_to_each_row_with_drafts_too(run, tiny, tmp_path):
    (tmp_path / "p.jsonl").write_text('"Hi"')
    flags = ("--schema", '{"const": [true]}', "--whitespace", "compact", "--details", "--draft", "--end-loops")
    row = json.loads(run(*flags, "--prompts", tmp_path / "p.jsonl")[1])
    loaded = (kind.from_pretrained(tiny) for kind in (transformers.LlamaForCausalLM, transformers.AutoTokenizer))
    answer = generate(*loaded, "Hi", JsonSchema({"const": [True]}, whitespace="compact"), details=True)
    assert (row["output"], row["overrides"], row["quotes"]) == ([True], answer.overrides, {})
    assert row["probabilities"] == {"/0": pytest.approx(answer.probabilities["/0"], rel=1e-3, abs=0)}
