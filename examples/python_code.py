"""SmolLM2 writes a function under Lark's own grammar for Python, with its indentation, and Python parses it."""

import ast
from importlib.resources import files

from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer
from enforcer_transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHON = (files("lark") / "grammars" / "python.lark").read_text() + "\nstart: funcdef\n"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
messages = [{"role": "user", "content": "Write a Python function that counts the even numbers in a list."}]
code = generate(model, tokenizer, messages, enforcer.Grammar(PYTHON, lexer="longest"), max_new_tokens=64)

print(code)
print("Python reads it as a", type(ast.parse(code).body[0]).__name__)
