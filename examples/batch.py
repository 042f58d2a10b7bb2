"""One `generate` call, three prompts, a different constraint for each, and a token budget."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from enforcer import Choice, Regex
from enforcer_transformers import ConstraintProcessor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = {"type": "object", "properties": {"story": {"type": "string", "minLength": 40}}, "required": ["story"]}
TASKS = {
    "What is the capital of France?": Choice(["Rome", "Paris", "Oslo"]),
    "In which year did the Second World War end?": Regex(r"[0-9]{4}"),
    "Tell a long story about a fox, as JSON.": STORY,
}

tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
chats = [[{"role": "user", "content": question}] for question in TASKS]
inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")

processor = ConstraintProcessor(list(TASKS.values()), tokenizer, max_new_tokens=32)
sequences = model.generate(**inputs, logits_processor=[processor], max_new_tokens=32)

for question, answer in zip(TASKS, processor.answers(sequences), strict=True):
    print(f"{question}\n{answer.text}{'  (closed by the budget)' if answer.overrides else ''}\n")
