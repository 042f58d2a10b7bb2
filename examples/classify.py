"""Sort messages by their subject, and set aside those that the model is unsure of."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from enforcer_transformers import classify

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
LABELS = {"DELIVERY": "a late delivery", "BILLING": "a wrong charge", "LOGIN": "a forgotten password"}
MESSAGES = ["My parcel still has not arrived.", "You billed me twice this month.", "I cannot sign in.", "Good morning!"]

model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
tokenizer = AutoTokenizer.from_pretrained(NAME)

results = classify(model, tokenizer, MESSAGES, LABELS, question="What is this customer's problem?")
for message, chances in zip(MESSAGES, results, strict=True):
    label, chance = next(iter(chances.items()))  # the likeliest comes first
    print(f"{label if chance > 0.7 else 'unsure':8} {chance:.2f}  {message}")
