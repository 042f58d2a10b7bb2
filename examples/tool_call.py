"""SmolLM2 makes a tool call whose arguments are valid under that tool's schema."""

import json

from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer
from enforcer_transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "unit": {"enum": ["celsius", "fahrenheit"]}},
    "required": ["city", "unit"],
}
TIMER = {"type": "object", "properties": {"minutes": {"type": "integer", "minimum": 1}}, "required": ["minutes"]}
TOOLS = [
    {"type": "function", "function": {"name": "get_weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "set_timer", "parameters": TIMER}},
]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
messages = [
    {"role": "system", "content": f"Answer with a call to one of these tools: {json.dumps(TOOLS)}"},
    {"role": "user", "content": "What is the weather in Lisbon, in celsius?"},
]
constraint = enforcer.ToolCalls(TOOLS, style="hermes", choice="required", parallel=False)
for name, arguments in generate(model, tokenizer, messages, constraint, max_new_tokens=96):
    print(name, arguments)
