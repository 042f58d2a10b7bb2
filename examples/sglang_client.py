"""Typed answers from SGLang. Start its server first:

sglang serve --model-path HuggingFaceTB/SmolLM2-135M-Instruct --grammar-backend enforcer
"""

import argparse

from openai import OpenAI
from pydantic import BaseModel


class Person(BaseModel):
    name: str
    age: int


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("url", nargs="?", default="http://127.0.0.1:30000/v1")
client = OpenAI(base_url=parser.parse_args().url, api_key="unused")
options = {"model": "default", "temperature": 0, "max_tokens": 60}

messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
reply = client.chat.completions.parse(messages=messages, response_format=Person, **options)
print(repr(reply.choices[0].message.parsed))

# `regex` and `ebnf` are SGLang's own fields.
messages = [{"role": "user", "content": "In which year and month did people first land on the Moon?"}]
reply = client.chat.completions.create(messages=messages, extra_body={"regex": "[0-9]{4}-[0-9]{2}"}, **options)
print(reply.choices[0].message.content)
