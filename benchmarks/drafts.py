"""Forward passes and seconds for the same prompts: without drafts, with the default, and with drafts forced.

The ways take turns, case by case, under greedy search. Reading the prompt is included, and nothing starts out
cached. A model that is a `.gguf` file runs on llama.cpp, and any other on transformers.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from time import perf_counter, process_time
from typing import Any
from unittest import mock

import enforcer
import enforcer_models
from enforcer.generation import Job, Options, Prompt, Read, write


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
WAYS = {"no drafts": False, "default": None, "draft=True": True}


def cases() -> Iterator[tuple[str, str, object]]:
    for schema, text in RECORDS:
        yield "records", f"Use this JSON Schema: {json.dumps(schema)}\n\nGive as JSON: {text}", schema
    for text in STORIES:
        yield "free text", text, enforcer.Regex("(?s).*")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, default=128, help="the most in each output")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth case")
    options = parser.parse_args()
    model = enforcer_models.load(options.model, device=options.device, max_context=1024)
    clock = process_time if options.device == "cpu" else perf_counter

    def run(prompt: str, constraint: object, draft: bool | None, tally: Counter[str]) -> list[int]:
        model.read([Read(Prompt(model.encode("x")))])
        with mock.patch.object(model, "read", wraps=model.read) as read:
            began, chat = clock(), [{"role": "user", "content": prompt}]
            output = Job(model, chat, enforcer.as_constraint(constraint), Options(max_tokens=options.tokens)).output()
            for _ in write(model, [output], draft=draft):
                pass
        tally.update({"tokens": len(output.tokens), "passes": read.call_count, "seconds": clock() - began})
        return output.tokens

    run("Who?", CONTACT, False, Counter())  # warms up
    tallies: dict[str, dict[str, Counter[str]]] = {}
    for task, prompt, constraint in list(cases())[:: options.every]:
        row = tallies.setdefault(task, {name: Counter() for name in WAYS})
        outputs = {name: run(prompt, constraint, draft, row[name]) for name, draft in WAYS.items()}
        for name, output in outputs.items():
            row[name].update(cases=1, same=output == outputs["no drafts"])
    print("| task | way | tokens | passes | seconds | time ÷ no drafts | same output |")
    print("|---" * 7 + "|")
    for task, row in tallies.items():
        for name, one in row.items():
            figures = f"{one['passes']} | {one['seconds']:.1f} | {one['seconds'] / row['no drafts']['seconds']:.2f}"
            print(f"| {task} | {name} | {one['tokens']} | {figures} | {one['same']} of {one['cases']} |")


if __name__ == "__main__":
    main()
