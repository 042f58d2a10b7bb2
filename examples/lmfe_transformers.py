"""An lm-format-enforcer program on transformers, with its per-token diagnostics."""

import torch
from lmformatenforcer import JsonSchemaParser
from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from enforcer_lmfe import generate_enforced  # was: lmformatenforcer.integrations.transformers


class Person(BaseModel):
    name: str
    age: int


name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model, tokenizer = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), AutoTokenizer.from_pretrained(name)
messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")

parser = JsonSchemaParser(Person.model_json_schema())
output = generate_enforced(
    model, tokenizer, parser, **inputs, max_new_tokens=60, return_dict_in_generate=True, output_scores=True
)
print(tokenizer.decode(output.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))

columns = ("generated_token", "generated_score", "leading_token", "leading_score")
for token, score, wanted, best in zip(*(output.enforced_scores[column] for column in columns), strict=True):
    if token != wanted:
        print(f"wrote {token!r} ({score:.3f}) where the model wanted {wanted!r} ({best:.3f})")
