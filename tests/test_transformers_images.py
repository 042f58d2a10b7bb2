"""Chats with images, on tiny random vision models, against plain passes and the host's own `generate`."""

import functools

import PIL.Image
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import enforcer_models
from enforcer import Regex, generation
from enforcer.generation import Image, Read
from enforcer_transformers import ConstraintProcessor, classify, generate, stream
from enforcer_transformers._loading import adapt
from test_transformers_drafts import SCHEMA, tiny
from vision_models import KINDS, chat, data_url, picture, saved, tiny_vision

pair = functools.cache(tiny_vision)
WORD = Regex("[a-z]{12}")
CHATS = [
    chat(picture(0)),
    chat(picture(1)),
    chat(picture(0), text="What else is it?"),
    chat(picture(2, (48, 40)), picture(0)),
    chat(),
]


def hosts_inputs(processor, messages):
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    return processor.apply_chat_template(messages, **options).to(torch.float64)


def hosts_text(model, processor, messages, constraint, **options):
    inputs, ours = hosts_inputs(processor, messages), ConstraintProcessor(constraint, processor.tokenizer)
    output = model.generate(**inputs, logits_processor=[ours], max_new_tokens=99, **options)
    return processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def prompt_of(adapter, messages):
    messages = generation.checked(adapter, messages)
    return adapter.prompt(generation.chat_text(adapter, messages), generation.images_of(messages))


@functools.cache
def plain_logits(kind, index, output):
    """After the prompt and after each token, by the host's own loop."""
    (model, processor), found = pair(kind), []

    def force(ids, scores):
        found.append(scores[0].clone())
        return scores.index_fill(1, torch.tensor((*output, 9)[len(found) - 1]), 1e9)

    model.generate(**hosts_inputs(processor, CHATS[index]), logits_processor=[force], max_new_tokens=len(output) + 1)
    return torch.stack(found)


@pytest.mark.parametrize("kind", KINDS)
def test_greedy_output_is_the_hosts_own(kind):
    expected = [hosts_text(*pair(kind), messages, WORD) for messages in CHATS]
    assert expected[0] != expected[1]
    assert [generate(*pair(kind), messages, WORD, search=False) for messages in CHATS] == expected
    assert generate(*pair(kind), CHATS, WORD, search=False) == expected
    assert [*stream(*pair(kind), CHATS[1], WORD, search=False)][-1].value == expected[1]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_drafts_change_nothing(kind):
    answers = generate(*pair(kind), CHATS, SCHEMA, search=False, draft=True, details=True)
    assert [answer.text for answer in answers] == [hosts_text(*pair(kind), messages, SCHEMA) for messages in CHATS]


def test_the_hosts_loop_gets_the_images():
    expected = [hosts_text(*pair("m-rope"), messages, WORD, num_beams=2) for messages in CHATS[:2]]
    assert generate(*pair("m-rope"), CHATS[:2], WORD, num_beams=2) == expected


ROWS = st.tuples(st.integers(0, len(CHATS) - 1), st.sampled_from([(), (20,), (20, 30), (21,) * 30]), st.integers(1, 31))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(passes=st.lists(st.lists(ROWS, min_size=1, max_size=3), min_size=2, max_size=4))
def test_the_cache_never_takes_one_image_for_another(kind, passes):
    adapter = adapt(*pair(kind), None, {})
    for rows in passes:
        rows = rows[: adapter.max_rows]
        reads = [Read(prompt_of(adapter, CHATS[at]), output, min(keep, len(output) + 1)) for at, output, keep in rows]
        for (at, output, _), found in zip(rows, adapter.read(reads), strict=True):
            expected = plain_logits(kind, at, output)[-len(found) :]
            torch.testing.assert_close(torch.stack([row.values for row in found]), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tree_has_the_logits_of_plain_passes(kind):
    adapter, nodes = adapt(*pair(kind), None, {}), [(), (20,), (20, 30), (21,), (21, 21)]
    for index in (0, 1, 3, 4):
        found = dict(adapter.read_tree(Read(prompt_of(adapter, CHATS[index])), nodes))
        for node in nodes:
            torch.testing.assert_close(found[node].values, plain_logits(kind, index, node)[-1], atol=1e-3, rtol=0)


def test_another_question_does_not_read_the_image_again():
    adapter = adapt(*pair("m-rope"), None, {})
    adapter.read([Read(prompt_of(adapter, CHATS[0]))])
    before, second = adapter.tokens_read, prompt_of(adapter, CHATS[2])
    adapter.read([Read(second)])
    assert adapter.tokens_read - before < len(second.tokens) - second.images.end


def test_classify_gives_each_image_its_own_chances():
    chances = classify(*pair("m-rope"), [*CHATS[:2], "A text"], ["red", "blue"])
    assert chances[0] != pytest.approx(chances[1], abs=1e-3)
    assert classify(*pair("m-rope"), CHATS[1], ["red", "blue"]) == pytest.approx(chances[1])
    assert classify(*pair("m-rope"), chat(text="A text"), ["red", "blue"]) == pytest.approx(chances[2])


@pytest.mark.parametrize("kind", KINDS)
def test_a_placeholder_in_the_users_text_stays_text(kind):
    adapter = adapt(*pair(kind), None, {})
    messages = [{"role": "system", "content": "An <image> or <boi>."}, *CHATS[0]]
    prompt, plain = prompt_of(adapter, messages), prompt_of(adapter, CHATS[0])
    assert "An <image> or <boi>." in adapter.vocabulary.decode(prompt.tokens)
    assert prompt.tokens[-len(plain.tokens) :] == plain.tokens
    ours, theirs = (adapter.image_inputs(one, one.tokens) for one in (prompt, plain))
    for name in theirs.keys() & {"token_type_ids", "mm_token_type_ids", "cross_attention_mask"}:
        assert torch.equal(ours[name][:, -len(plain.tokens) :], theirs[name])
        assert not ours[name][:, : -len(plain.tokens)].any()


def test_a_loaded_model_takes_an_image_in_any_form(tmp_path):
    model = enforcer_models.load(saved(tmp_path), device=None, max_context=200)
    picture(1).save(path := tmp_path / "a.png")
    chats = [chat(source) for source in (picture(1), path, str(path), path.read_bytes(), data_url(picture(1)))]
    chats.append(chat())
    chats[-1][0]["content"].insert(0, {"type": "image_url", "image_url": {"url": data_url(picture(1))}})
    found = generation.generate(model, chats, WORD, generation.Options(search=False))
    assert found == [hosts_text(*pair("plain"), CHATS[1], WORD)] * len(chats)


def test_an_image_is_read_as_a_viewer_shows_it(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    picture(0).save(tmp_path / "turned.jpg", exif=exif)
    assert Image(tmp_path / "turned.jpg").open().size == (24, 32)
    assert Image(PIL.Image.new("RGBA", (1, 1))).open().getpixel((0, 0)) == (255, 255, 255)
    assert Image(PIL.Image.new("I;16", (1, 1), 100 * 257)).open().getpixel((0, 0)) == (100, 100, 100)


def test_an_image_that_cannot_be_read_is_refused(tmp_path):
    picture(0).save(tmp_path / "pages.tiff", save_all=True, append_images=[picture(1)])
    cases = [
        (tmp_path / "none.png", "message 0: cannot read the image .*none.png"),
        (tmp_path / "pages.tiff", "several pages"),
        (b"%PDF-1.7", "none of PNG"),
        ("https://example.invalid/a.png", "not fetched"),
        (None, "must be a PIL image"),
    ]
    for source, message in cases:
        with pytest.raises(ValueError, match=message):
            generate(*pair("plain"), chat(source), WORD)


def test_an_image_is_never_dropped():
    model, processor = tiny_vision()
    with pytest.raises(ValueError, match="only with its processor"):
        generate(model, processor.tokenizer, CHATS[0], WORD)
    with pytest.raises(ValueError, match="only text"):
        generate(tiny(processor.tokenizer), processor, CHATS[0], WORD)
    processor.chat_template = processor.chat_template.replace("<image>", "")
    with pytest.raises(ValueError, match="shows 0 of 1 images"):
        generate(model, processor, CHATS[0], WORD)
