"""Constrain a model with mlx-lm: `python examples/mlx_chat.py [MODEL]`."""

import argparse

from mlx_lm import load, stream_generate
from pydantic import BaseModel

from enforcer_mlx import ConstraintProcessor, generate


class Person(BaseModel):
    name: str
    age: int


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
model, tokenizer = load(parser.parse_args().model)
messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]

# One call gives an instance.
print(repr(generate(model, tokenizer, messages, Person)))

# The processor fits the host's own calls, such as a stream.
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
processor = ConstraintProcessor(Person, tokenizer, max_tokens=60)
for step in stream_generate(model, tokenizer, prompt, logits_processors=[processor]):
    print(step.text, end="", flush=True)
print()
