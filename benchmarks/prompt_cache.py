"""Seconds to the first token in the second round of a long conversation, with the prompt cache and without it.

A model that is a `.gguf` file runs on llama.cpp, and any other on transformers.
"""

import argparse
from time import perf_counter, process_time
from typing import Any

import enforcer
import enforcer_models
from enforcer.generation import Job, Options, Prompt, Read, write

SENTENCE = enforcer.Regex(r"[A-Z][^.\n]{0,80}\.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, default=2000, help="about how many the conversation has")
    options = parser.parse_args()
    model = enforcer_models.load(options.model, device=options.device, max_context=options.tokens + 512)
    clock = process_time if options.device == "cpu" else perf_counter

    def reply(name: str, chat: list[dict[str, Any]]) -> tuple[float, str]:
        began, before = clock(), model.tokens_read
        passes = write(model, [output := Job(model, chat, SENTENCE, Options()).output()], draft=False)
        next(passes)
        seconds = clock() - began
        print(f"| {name} | {len(output.prompt.tokens)} | {model.tokens_read - before} | {seconds:.2f} |")
        for _ in passes:
            pass
        return seconds, output.answer().text

    lines = []
    while len(model.encode("\n".join(lines))) < options.tokens - 50:
        lines.append(f"Crate {len(lines)} holds {7 * len(lines) % 90} jars of honey.")
    chat = [{"role": "user", "content": "\n".join([*lines, "What do the crates hold?"])}]
    model.read([Read(Prompt(model.encode("x")))])  # warms up
    print("| round | prompt | tokens read | seconds to the first token |\n|---|---|---|---|")
    first, text = reply("first", chat)
    chat += [{"role": "assistant", "content": text}, {"role": "user", "content": "And is that sweet?"}]
    second, cached = reply("second", chat)
    model.read([Read(Prompt(model.encode("x")))])
    _, plain = reply("second, without the cache", chat)
    print(f"\nThe second round takes {second / first:.3f} of the first's time. The same reply: {cached == plain}.")


if __name__ == "__main__":
    main()
