"""An agent in two rounds: SmolLM2 calls a Python function, and then answers from its result.

Its calls are always valid. A model this small may still pick the wrong tool for another question.
"""

import inspect
from typing import Literal

from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer
from enforcer_transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def get_temperature(city: Literal["Oslo", "Lisbon", "Cairo"]) -> str:
    """The temperature in a city now."""
    degrees = {"Oslo": 4, "Lisbon": 23, "Cairo": 31}[city]
    return f"It is {degrees} degrees in {city}."


def set_timer(minutes: int) -> str:
    """Ring after some minutes."""
    return f"The timer rings in {minutes} minutes."


def describe(tool) -> str:
    return f"{tool.__name__}({', '.join(inspect.signature(tool).parameters)}): {tool.__doc__}"


TOOLS = {tool.__name__: tool for tool in (get_temperature, set_timer)}

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
listing = "\n".join(map(describe, TOOLS.values()))
messages = [
    {"role": "system", "content": f"You can call these tools:\n{listing}"},
    {"role": "user", "content": "What is the temperature in Cairo?"},
]

# With no style given, the calls are in that of the chat template. This model's shows none, so it is shown Hermes's.
calls = generate(model, tokenizer, messages, enforcer.ToolCalls(TOOLS.values(), choice="required", max_calls=1))
messages.append({"role": "assistant", "tool_calls": calls})
for name, arguments in calls:
    result = TOOLS[name](**arguments)  # the arguments are known to fit
    print(f"{name}({arguments}) -> {result}")
    messages.append({"role": "tool", "name": name, "content": result})

# The model now sees its call and the result. One this small needs a constraint to stop after a sentence.
print(generate(model, tokenizer, messages, enforcer.Regex(r"[A-Z][^.\n]{0,100}\.")))
