"""Constrain a GGUF model with llama-cpp-python: `python examples/llama_cpp_chat.py MODEL.gguf`."""

import argparse

from llama_cpp import Llama, LogitsProcessorList
from pydantic import BaseModel

from enforcer_llama_cpp import ConstraintProcessor, generate


class Person(BaseModel):
    name: str
    age: int


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="the path of an instruction-tuned model's GGUF file")
parser.add_argument("--threads", type=int, help="llama-cpp-python chooses by default")
args = parser.parse_args()

llm = Llama(args.model, n_threads=args.threads, n_threads_batch=args.threads, verbose=False)
messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]

# One call gives an instance.
print(repr(generate(llm, messages, Person, temperature=0)))

# The processor fits the host's own calls, such as a stream.
processors = LogitsProcessorList([ConstraintProcessor(Person, llm, max_tokens=60)])
for chunk in llm.create_chat_completion(messages, logits_processor=processors, temperature=0, stream=True):
    print(chunk["choices"][0]["delta"].get("content", ""), end="", flush=True)
print()
