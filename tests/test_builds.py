"""The same sources run compiled, checked and interpreted, and an extension never hides an edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import enforcer
from enforcer.engine.kernels import rows
from enforcer.hosting import mask_scores

ROOT = Path(__file__).parents[1]
# It reaches every kernel, and prints each mask along some texts.
PROGRAM = r"""
import itertools, numpy as np, enforcer
from enforcer.engine.kernels import rows
from enforcer.engine.matching.batches import fill_masks
from enforcer.hosting import mask_scores

pairs = [bytes(pair) for pair in itertools.product(b'ab() "\n\xc3\xa9', repeat=2)]
tokens = [*(bytes([byte]) for byte in range(256)), *pairs, None]
vocabulary = enforcer.Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])
masks = np.zeros((2, vocabulary.mask_words), np.int32)
print(rows.__file__.endswith(".py"))
for constraint, text in [
    ({"properties": {"a": {"type": "string", "pattern": "^[a-zé]+$"}}, "required": ["a"]}, '{"a":"é\\u00e9"}'),
    (enforcer.Grammar('start: "(" start* ")" | /[a-zé]+/\n%ignore " "'), "(a (é))"),
    (enforcer.Quote("ab é ba ab"), "é ba"),
]:
    compiled = enforcer.compile(constraint, vocabulary)
    matchers = [compiled.matcher(), compiled.matcher(max_tokens=len(text) + 3)]
    for byte in text.encode():
        for _ in range(2):
            fill_masks(matchers, masks)
        print(masks.tolist(), [matcher.advance(byte) for matcher in matchers])
scores = np.arange(len(tokens), dtype=np.int16)
mask_scores(scores, scores, np.zeros(1, np.int64), len(tokens), masks[:1], -1, -2, -3)
print(scores.tolist())
"""


def run(program, build, folder=ROOT):
    environment = {**os.environ, "ENFORCER_BUILD": build, "PYTHONPATH": str(folder)}
    return subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_engine_gives_the_same_masks_interpreted():
    interpreted, compiled = run(PROGRAM, "none"), run(PROGRAM, "")
    assert (interpreted.stderr, compiled.stderr) == ("", "")
    assert "False]" not in compiled.stdout
    assert interpreted.stdout.partition("\n") == ("True", "\n", compiled.stdout.removeprefix("False\n"))


@pytest.mark.parametrize("source", ["kernels/rows.py", "kernels/views.pxd", "runtime/tables.py"])
def test_an_extension_that_is_older_than_its_source_is_refused(tmp_path, source):
    shutil.copytree(ROOT / "enforcer", tmp_path / "enforcer", ignore=shutil.ignore_patterns("__pycache__"))
    with open(tmp_path / "enforcer/engine" / source, "a") as file:
        file.write("# an edit\n")
    assert f"{source} has changed since it was compiled" in run("import enforcer", "", tmp_path).stderr


@pytest.mark.skipif(os.environ["ENFORCER_BUILD"] != "checked", reason="only the checked build checks")
def test_the_checked_build_checks_an_index():
    with pytest.raises(IndexError):
        rows.write(np.zeros(1, np.int32), 1, rows.NO_ROW, np.array([32], np.int32).tobytes())


@pytest.mark.parametrize(("start", "width", "error"), [(1, 32, IndexError), (-1, 8, IndexError), (0, 33, ValueError)])
def test_scores_outside_their_array_or_their_mask_are_refused(start, width, error):
    scores = np.zeros(32, np.int32)
    with pytest.raises(error):
        mask_scores(scores, scores, np.array([start], np.int64), width, np.zeros((1, 1), np.int32), -1, -2, -3)


def test_a_walk_with_more_lists_of_threads_than_it_keeps_gives_the_same_mask():
    # Each text of these tokens leaves the parser in a set of its own.
    texts = [f"{number:b}".encode()[1:] for number in range(2, 1 << 14)]
    vocabulary = enforcer.Vocabulary([*texts, None], eos_token_ids=[len(texts)])
    grammar = enforcer.Grammar('root ::= ("0" root "1")*', syntax="gbnf")
    wider = enforcer.Grammar('root ::= "0" root "0" | "1" root "1" | ""', syntax="gbnf")
    for constraint, is_allowed in [
        (grammar, lambda text: all(2 * text[:size].count(b"1") <= size for size in range(len(text) + 1))),
        (wider, lambda text: True),
    ]:
        row = np.zeros(vocabulary.mask_words, np.int32)
        enforcer.compile(constraint, vocabulary).matcher().fill_mask(row)
        allowed = np.unpackbits(row.view(np.uint8), bitorder="little")[: len(texts)]
        assert allowed.tolist() == [*map(is_allowed, texts)]
