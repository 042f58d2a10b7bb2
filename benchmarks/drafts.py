"""Forward passes and seconds for the same prompts: unconstrained, constrained, and constrained with drafts.

The ways take turns, case by case, under greedy search. Reading the prompt is included. It runs on CUDA if it can.
"""

import argparse
import json
import warnings
from collections import Counter
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer
from enforcer_transformers import generate


def record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
BOOKING = record(restaurant_name=TEXT, city=TEXT, party_size=WHOLE, meal={"enum": ["breakfast", "lunch", "dinner"]})
CONTACT = record(full_name=TEXT, job_title=TEXT, company=TEXT, email_address=TEXT)
ORDER = record(customer=TEXT, items={"type": "array", "items": record(product=TEXT, quantity=WHOLE), "maxItems": 3})
RECORDS = [
    (BOOKING, "Book dinner for 6 at the Golden Lantern in Edinburgh."),
    (BOOKING, "We are 2, and would like lunch at Casa do Bacalhau when we get to Lisbon."),
    (BOOKING, "Find breakfast in Nairobi for 11 people, at the Jacaranda Terrace if you can."),
    (CONTACT, "Mira Okafor is head of procurement at Northfield Textiles. Write to mira.okafor@example.com."),
    (CONTACT, "Regards, Tomas Lindqvist, senior structural engineer, Baltic Bridge Works (tomas@example.org)"),
    (CONTACT, "I met Harbour Analytics' data protection officer, Yuki Brandt. Her address is y.brandt@example.net."),
    (ORDER, "Riverside Primary School orders 30 exercise books and 12 boxes of coloured pencils."),
    (ORDER, "Please send 4 replacement brake pads, 2 inner tubes and 1 floor pump to Hilltop Cycles."),
    (ORDER, "For Elm Street Bakery: 25 sacks of rye flour."),
]
STORIES = ["Tell a story about a lighthouse.", "Describe a walk in autumn.", "Why do people like music?"]
WAYS: dict[str, dict[str, Any] | None] = {
    "unconstrained": None,
    "constrained": {},
    "with prompt lookup": {"prompt_lookup_num_tokens": 8},
    "with drafts": {"draft": True},
}


class Tally(Counter[str]):
    """Also a streamer, which is given the prompt first."""

    def put(self, ids: torch.Tensor) -> None:
        self["tokens"] += ids.numel()

    def end(self) -> None:
        pass


def cases() -> Iterator[tuple[str, str, object]]:
    for schema, text in RECORDS:
        yield "records", f"Use this JSON Schema: {json.dumps(schema)}\n\nGive as JSON: {text}", schema
    for text in STORIES:
        yield "free text", text, enforcer.Regex("(?s).*")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--tokens", type=int, default=128, help="the most in each output")
    options = parser.parse_args()
    dtype = torch.float32 if options.device == "cpu" else torch.bfloat16
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
    model.to(options.device)
    warnings.simplefilter("ignore", RuntimeWarning)

    def run(prompt: str, constraint: object, way: dict[str, Any] | None, tally: Tally) -> object:
        messages = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        settings = {"max_new_tokens": options.tokens, "do_sample": False, "streamer": tally}
        with model.get_input_embeddings().register_forward_hook(lambda *_: tally.update(passes=1)):
            began = perf_counter()
            if way is None:
                output = model.generate(**inputs.to(model.device), **settings).tolist()
            else:
                output = generate(model, tokenizer, messages, constraint, details=True, **settings, **way).text
            tally.update(tokens=-inputs["input_ids"].numel(), seconds=perf_counter() - began)
        return output

    for way in WAYS.values():  # warms up
        run("Who?", CONTACT, way, Tally())
    tallies: dict[str, dict[str, Tally]] = {}
    for task, prompt, constraint in cases():
        row = tallies.setdefault(task, {name: Tally() for name in WAYS})
        outputs = {name: run(prompt, constraint, way, row[name]) for name, way in WAYS.items()}
        for name, output in outputs.items():
            row[name].update(cases=1, same=output == outputs["constrained"])
    print("| task | way | tokens | passes | seconds | time a token ÷ unconstrained | same as constrained |")
    print("|---" * 7 + "|")
    for task, row in tallies.items():
        base = row["unconstrained"]["seconds"] / row["unconstrained"]["tokens"]
        for name, one in row.items():
            same = f"{one['same']} of {one['cases']}" if WAYS[name] else ""
            figures = f"{one['passes']} | {one['seconds']:.1f} | {one['seconds'] / one['tokens'] / base:.2f}"
            print(f"| {task} | {name} | {one['tokens']} | {figures} | {same} |")


if __name__ == "__main__":
    main()
