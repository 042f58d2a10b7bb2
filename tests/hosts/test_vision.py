"""SmolVLM reads receipts that the tests draw."""

import json

import pydantic
import pytest
import torch
import transformers

from enforcer_cli import main
from enforcer_transformers import ConstraintProcessor, classify, generate, stream
from vision_models import ASK, SMOL, chat, picture, receipt

RECEIPTS = {"CORNER BAKERY": 12.5, "GREEN MARKET": 48.75}


class Receipt(pydantic.BaseModel):
    shop: str
    total: float


@pytest.fixture(scope="module")
def smol():
    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOL, dtype=torch.float32)
    return model, transformers.AutoProcessor.from_pretrained(SMOL, do_image_splitting=False)  # 1 tile, not 17


def test_a_batch_of_receipts_is_read_into_records(smol):
    chats = [chat(receipt(shop, f"{total:.2f}"), text=ASK) for shop, total in RECEIPTS.items()]
    assert {one.shop.upper(): one.total for one in generate(*smol, chats, Receipt)} == RECEIPTS


def test_a_stream_with_drafts_writes_what_the_hosts_loop_does(smol):
    (model, processor), messages = smol, chat(receipt(), text=ASK)
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    inputs = processor.apply_chat_template(messages, **options)
    output = model.generate(**inputs, logits_processor=[ConstraintProcessor(Receipt, processor)], max_new_tokens=60)
    *_, answer = stream(*smol, messages, Receipt, draft=True, search=False)
    assert answer.text == processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def test_images_are_classified(smol):
    labels = ["a receipt", "blurred colors"]
    found = classify(*smol, [chat(image, text="") for image in (receipt(), picture(0, (512, 512)))], labels)
    assert [next(iter(chances)) for chances in found] == labels


def test_the_command_line_reads_a_table_of_scans(smol, tmp_path, capsys):
    for part in smol:
        part.save_pretrained(tmp_path / "model")
    for shop, total in RECEIPTS.items():
        receipt(shop, f"{total:.2f}").save(tmp_path / f"{shop}.jpg")
    (tmp_path / "scans.csv").write_text("Scan\n" + "".join(f"{shop}.jpg\n" for shop in RECEIPTS))
    command = ["generate", "--model", str(tmp_path / "model"), "--schema", json.dumps(Receipt.model_json_schema())]
    assert main([*command, "--template", ASK, "--image", "{scan}", "--prompts", str(tmp_path / "scans.csv")]) == 0
    records = [json.loads(line)["output"] for line in capsys.readouterr().out.splitlines()]
    assert {one["shop"].upper(): one["total"] for one in records} == RECEIPTS
