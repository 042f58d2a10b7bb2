"""An image for each row, on a tiny random vision model."""

import json
from pathlib import Path

import pytest

from cli_support import assert_refused, run_fixture  # noqa: F401
from enforcer import Regex
from enforcer_transformers import classify, generate
from test_cli_generate import tiny  # noqa: F401
from vision_models import chat, picture, saved, tiny_vision

WORD = "[a-z]{12}"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ("--model", saved(tmp_path_factory.mktemp("vision")))


@pytest.fixture
def scans(run):
    Path("scans").mkdir()
    for seed in range(2):
        picture(seed).save(f"scans/{seed}.png")
    Path("scans/rows.csv").write_text("id,image\n0,0.png\n1,1.png\n")


def word(seed):
    return generate(*tiny_vision(), chat(picture(seed)), Regex(WORD))


def outputs(text, name="output"):
    return [json.loads(line)[name] for line in text.splitlines()]


def test_each_way_to_name_an_image(run, model, scans):
    command, expected = ("generate", *model, "--regex", WORD), [word(0), word(1)]
    assert expected[0] != expected[1]
    assert run(*command, "--image", "scans/1.png", "What is it?")[1] == f"{expected[1]}\n"
    for image in ("{image}", "scans/{id}.png"):
        out = run(*command, "--image", image, "--template", "What is it?", "--prompts", "scans/rows.csv")[1]
        assert outputs(out) == expected
    chats = {"scans/chats": f"{json.dumps(chat('0.png'))}\n{json.dumps(chat('1.png'))}"}
    assert outputs(run(*command, "--prompts", "scans/chats", files=chats)[1]) == expected


def test_a_changed_image_does_not_keep_its_result(run, model, scans):
    command = ("generate", *model, "--regex", WORD, "--image", "{image}", "--template", "What is it?")
    command += ("--prompts", "scans/rows.csv", "--output", "out")
    run(*command)
    first, second = Path("out").read_text().splitlines()
    picture(5).save("scans/1.png")
    assert run(*command)[0] == 0
    assert outputs(Path("out").read_text()) == [word(0), word(5)] != [word(0), word(1)]
    assert (Path("out").read_text().splitlines()[0], Path("out.old").read_text()) == (first, f"{second}\n")


def test_classify_takes_an_image_alone(run, model, scans):
    command = ("classify", *model, "--label", "red", "--label", "blue")
    expected = classify(*tiny_vision(), [chat(picture(seed), text="") for seed in range(2)], ["red", "blue"])
    expected = [pytest.approx(chances, abs=1e-4) for chances in expected]
    assert outputs(run(*command, "--image", "{image}", "--texts", "scans/rows.csv")[1], "probabilities") == expected
    assert outputs(run(*command, "--image", "scans/1.png")[1], "probabilities") == expected[1:]


def test_no_row_is_answered_without_its_image(run, model, scans, tiny):  # noqa: F811
    command = ("generate", "--regex", "a", "--template", "{id}", "--prompts", "scans/rows.csv")
    assert_refused(run(*command, *model), "line 2 has an `image`: show it with --image")
    assert run(*command, *model, "--no-image")[0] == run(*command, "--model", tiny)[0] == 0
    assert_refused(run(*command, "--model", tiny, "--image", "{image}"), "the model is given only text")
    assert_refused(run(*command, *model, "--image", "{id}.jpg"), "line 2: cannot read the image 'scans/0.jpg'")
    status, out, err = run(*command, *model, "--image", "{image}", files={"scans/0.png": "%PDF"})
    assert (status, outputs(out.splitlines()[1])) == (2, ["a"])
    assert "line 2: cannot read 'scans/0.png'" in err
