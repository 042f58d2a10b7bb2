"""A 135M-parameter model extracts a record from a paragraph: first on its own, then under a constraint."""

import datetime
from typing import Literal

import torch
from pydantic import BaseModel, Field, ValidationError
from transformers import AutoModelForCausalLM, AutoTokenizer

from enforcer_transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_NEW_TOKENS = 120
PARAGRAPH = (
    "Marie Curie was born in Warsaw on November 7, 1867. She moved to Paris to study physics, "
    "discovered polonium and radium, and won 2 Nobel Prizes."
)


class Scientist(BaseModel):
    name: str
    birthplace: str
    born: datetime.date
    field: Literal["physics", "biology", "mathematics"]
    nobel_prizes: int = Field(ge=0, le=5)


tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
request = f"{PARAGRAPH}\n\nExtract a JSON object with the keys {', '.join(Scientist.model_fields)}."
messages = [{"role": "user", "content": request}]
print(f"== Prompt\n{request}\n")

inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
ids = model.generate(**inputs, max_new_tokens=MAX_NEW_TOKENS)
text = tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
print(f"== Unconstrained\n{text}")
try:
    print(f"-> {Scientist.model_validate_json(text)!r}\n")
except ValidationError as error:
    print(f"-> not a Scientist: {error.errors()[0]['msg']}\n")

answer = generate(model, tokenizer, messages, Scientist, max_new_tokens=MAX_NEW_TOKENS, details=True)
print(f"== Constrained\n{answer.text}\n-> {answer.value!r}")
