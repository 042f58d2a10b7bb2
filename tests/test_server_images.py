"""Images on both routes, with a tiny random vision model."""

import base64
import io
import json

import openai
import PIL.Image
import pytest
import transformers

import enforcer
import enforcer_models
from enforcer import generation
from scripted_server import serving
from server_support import joined, served
from vision_models import chat, data_url, picture, saved

pytestmark = pytest.mark.skipif(transformers.__version__ < "5", reason="the tiny model is written for version 5")
WORD = "[a-z]{12}"
ASK = {"model": "scripted", "temperature": 0, "extra_body": {"structured_outputs": {"regex": WORD}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("vision"))


@pytest.fixture(scope="module")
def client(folder):
    model = enforcer_models.load(folder, device=None, max_context=512)
    with serving(model, max_images=3, max_body_bytes=1 << 20) as client:
        yield client


def messages(*urls, role="user", text="What is it?"):
    parts = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
    return [{"role": role, "content": [*parts, {"type": "text", "text": text}]}]


def items(*urls):
    parts = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
    return [{"role": "user", "content": [*parts, {"type": "input_text", "text": "What is it?"}]}]


def file_of(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def url_of(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def test_both_routes_answer_as_generate_does_for_each_image(client, folder):
    model, answers = enforcer_models.load(folder, device=None, max_context=512), []
    for images in ([picture(0)], [picture(1)], [picture(0), picture(1)], [picture(1), picture(0)], []):
        urls = [*map(data_url, images)]
        answers.append(generation.generate(model, chat(*images), enforcer.Regex(WORD), generation.Options()))
        whole = client.chat.completions.create(**ASK, messages=messages(*urls)).choices[0].message.content
        streamed = joined(client.chat.completions.create(**ASK, messages=messages(*urls), stream=True))
        assert whole == streamed == client.responses.create(**ASK, input=items(*urls)).output_text == answers[-1]
    assert len(set(answers[:2])) == len(set(answers[2:])) - 1 == 2


def test_each_format_counts_as_an_images_tokens_and_the_placeholders_name_as_text(client):
    def length(*urls, **options):
        return client.chat.completions.create(**ASK, messages=messages(*urls, **options)).usage.prompt_tokens

    urls = [url_of(file_of(picture(0), kind)) for kind in ("PNG", "JPEG", "WEBP", "GIF")]
    assert {length(url) - length() for url in urls} == {16}
    assert length(urls[0], text="<image>") - length(text="<image>") == 16


def test_a_tools_image_follows_its_result_as_the_users(client):
    def respond(*rest):
        call = {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"}
        reply = client.responses.create(**ASK, input=[{"role": "user", "content": "Look"}, call, *rest])
        return reply.output_text, reply.usage

    result, (asked,) = {"type": "function_call_output", "call_id": "a"}, items(data_url(picture(0)))
    image, text = asked["content"]
    assert respond({**result, "output": [image, text]}) == respond(
        {**result, "output": [text]}, {"role": "user", "content": [image]}
    )


GOOD = data_url(picture(0))
BAD = {
    "a web address": ("https://example.test/a.png", "fetches nothing"),
    "a file's address": ("file:///receipt.png", "fetches nothing"),
    "a path": (__file__, "fetches nothing"),
    "no address": ("", "fetches nothing"),
    "not base64": ("data:image/png;base64,é!", "not valid base64"),
    "empty": (url_of(b""), "not an image"),
    "text": (url_of(b"<svg/>"), "not an image"),
    "another format": (url_of(file_of(picture(0), "TIFF")), "not an image in any of PNG"),
    "cut off": (url_of(file_of(picture(0))[:200]), "cannot read the image"),
    "animated": (url_of(file_of(picture(0), "GIF", save_all=True, append_images=[picture(1)])), "several pages"),
    "thin": (data_url(PIL.Image.new("1", (1, 201))), "1 by 201"),
    **{
        f"{side} squared": (
            url_of(b"GIF89a" + side.to_bytes(2, "little") * 2 + file_of(picture(0), "GIF")[10:]),
            "pixels",
        )
        for side in (8000, 10_000, 60_000)
    },
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("url", "cause"), BAD.values(), ids=BAD)
def test_a_wrong_image_is_refused_with_its_place(client, url, cause):
    with pytest.raises(openai.BadRequestError, match=rf"messages\.1\.content\.1: .*{cause}") as caught:
        client.chat.completions.create(**ASK, messages=[*messages(), *messages(GOOD, url)], stream=True)
    assert (caught.value.param, caught.value.code) == ("messages.1.content.1", "invalid_image")
    with pytest.raises(openai.BadRequestError, match=rf"input\.0\.content\.1: .*{cause}"):
        client.responses.create(**ASK, instructions="Be kind.", input=items(GOOD, url))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (messages(*[GOOD] * 4), "content.3: the request has 4 images, and the limit is 3"),
        (messages(GOOD, role="system"), "content.0: only a user's message"),
        (messages(GOOD, text="a " * 490), "the context holds 512"),
        (messages(5), "content.0.image_url.url: Input should be"),
        ([{"role": "user", "content": [{"type": "input_image", "file_id": "a"}]}], "as a data URL"),
    ],
)
def test_images_that_do_not_fit_are_refused(client, given, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.chat.completions.create(**ASK, messages=given)


def test_serve_takes_a_photo_of_several_megabytes(folder):
    url = url_of(file_of(picture(0, (1200, 900)), compress_level=0))
    schema = {"type": "object", "properties": {"paid": {"type": "boolean"}}, "required": ["paid"]}
    with served(folder) as client:
        text = {"format": {"type": "json_schema", "name": "a", "schema": schema}}
        reply = client.responses.create(model=folder, input=items(url), text=text, max_output_tokens=30)
    assert (len(url) > 4e6, list(json.loads(reply.output_text))) == (True, ["paid"])
