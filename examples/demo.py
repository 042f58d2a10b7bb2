"""A 135M-parameter model extracts a record: on its own, under masks alone, and with the search that is our default."""

import datetime

import torch
from pydantic import BaseModel, ValidationError
from transformers import AutoModelForCausalLM, AutoTokenizer

from enforcer_transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUEST = "Ada was born on 15 June 2015. Give her name and date of birth as JSON."


class Person(BaseModel):
    name: str
    born: datetime.date


tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
messages = [{"role": "user", "content": REQUEST}]
print(f"== Prompt\n{REQUEST}\n")

inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
ids = model.generate(**inputs, max_new_tokens=60)
text = tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
print(f"== Unconstrained\n{text}")
try:
    print(f"-> {Person.model_validate_json(text)!r}\n")
except ValidationError as error:
    print(f"-> not a Person: {error.errors()[0]['msg']}\n")

answer = generate(model, tokenizer, messages, Person, search=False, details=True)
print(f"== Masks alone\n{answer.text}\n-> {answer.value!r}, where the model wanted {answer.wanted}\n")

answer = generate(model, tokenizer, messages, Person, details=True)
print(f"== Masks and search\n{answer.text}\n-> {answer.value!r}")
