"""`enforcer generate` on a GGUF."""

import json
import re

import gguf_models
import openai
import pytest

from enforcer_cli import main
from limit_support import FLAGS, ROOMY, limits_used
from server_support import served, uses_completions


def run(capsys, model, *arguments):
    return main(["generate", "--model", str(model), "--max-context", "256", *arguments]), *capsys.readouterr()


def test_a_chat_reply_and_its_trace(capsys):
    schema = '{"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "type": "object"}'
    prompt = "Ada is 36 years old. Give her name and age as JSON."
    status, out, err = run(capsys, gguf_models.smollm2(), "--schema", schema, "--trace", prompt)
    assert (status, json.loads(out)) == (0, {"name": "Ada", "age": 36})
    assert re.search(r"^\d+ +'age' +[01]\.\d{3}$", err, re.MULTILINE)
    assert re.search(r"^\d+ +<\|im_end\|> ", err, re.MULTILINE)


def test_a_seed_repeats_a_sample_and_the_trace_spells_it(capsys):
    sampled = (capsys, gguf_models.tiny_mistral(), "--regex", "[a-z]{20}", "--temperature", "1", "Hi")
    _, out, err = run(*sampled, "--seed", "1", "--trace")
    assert "".join(re.findall(r"^\d+ +'([a-z]+)'", err, re.MULTILINE)) + "\n" == out
    assert out == run(*sampled, "--seed", "1")[1]
    assert out != run(*sampled, "--seed", "2")[1]


@uses_completions
@pytest.mark.parametrize(("asked", "context"), [(4096, 512), (100, 100)], ids=["past its training", "not a round size"])
def test_the_command_and_the_server_have_one_context(capsys, asked, context):
    path = str(gguf_models.tiny_mistral())
    # With the opening token, the first prompt leaves room for two digits and the end.
    fitting, full = (" ".join("x" * (context - left)) for left in (4, 1))
    refusal = f"the prompt has {context} tokens, and the context holds {context}"

    command = (capsys, path, "--max-context", str(asked), "--regex")
    assert run(*command, "[0-9]{2}", fitting)[0] == 0
    assert "max_tokens=3 is too small" in run(*command, "[0-9]{3}", fitting)[2]
    assert refusal in run(*command, "[0-9]", full)[2]

    with served(path, max_context=asked) as client:
        assert client.completions.create(model=path, prompt=fitting, seed=0).usage.total_tokens == context
        with pytest.raises(openai.BadRequestError, match=refusal):
            client.completions.create(model=path, prompt=full)


def test_the_limits_hold_for_the_check_the_output_and_the_trace(capsys, monkeypatch):
    seen = limits_used(monkeypatch)
    assert run(capsys, gguf_models.tiny_mistral(), "--regex", "1", "--trace", *FLAGS, "Hi")[:2] == (0, "1\n")
    assert seen == {ROOMY}


def test_a_missing_file_is_one_line(capsys, tmp_path):
    status, out, err = run(capsys, tmp_path / "absent.gguf", "--regex", "a", "Hi")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "does not exist" in err


def test_classify(capsys):
    command = ["classify", "--model", str(gguf_models.smollm2()), "--max-context", "256"]
    assert main([*command, "--label", "weather", "--label", "food", "Rain is on its way."]) == 0
    assert json.loads(capsys.readouterr().out)["label"] == "weather"
