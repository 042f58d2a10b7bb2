"""Classify with a `pipeline`: every answer is one of the labels, so nothing needs parsing."""

import torch
from transformers import pipeline

from enforcer import Choice
from enforcer_transformers import ConstraintProcessor

generator = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
processor = ConstraintProcessor(Choice([" animal", " fruit", " city"]), generator.tokenizer)

for word in ["banana", "giraffe", "Lisbon"]:
    prompt = f"dog: animal\nParis: city\napple: fruit\n{word}:"
    (result,) = generator(prompt, logits_processor=[processor], do_sample=False, return_full_text=False)
    print(f"{word}:{result['generated_text']}")
