"""What each feature costs, on a small input and a large one: through the helpers, the server and the command line.

The model costs nothing, so all the time is ours. A ratio that grows with the input shows work that is done again.
"""

import contextlib
import io
import json
import random
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import Figure, tokens_of
from interfaces import RECORDS, follow, quickest, records, seconds, so_far, words

import enforcer
from enforcer import generation
from enforcer.hosting import CallStream, Logits, render_chat

SIZES = (200, 2000)  # of the outputs, in tokens
CHAT = [{"role": "user", "content": "List the places."}]
_PARAMETERS = {"type": "object", "properties": {"note": {"type": "string"}, "rows": RECORDS}}
TOOL = {"type": "function", "function": {"name": "save", "parameters": _PARAMETERS}}
_LISTS = 'start: list\nlist: "(" (item (" " item)*)? ")"\n?item: list | /[a-zé]+/'
_TREE = {"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"type": "integer"}]}}


class Row(NamedTuple):
    name: str
    run: Callable[[], object]
    tokens: int
    has_new_states: bool = False  # in its first run


def _free_model(tokenizer: Any) -> Any:
    import scripted_model

    class FreeModel(scripted_model.ScriptedModel):  # type: ignore[misc]
        """Its rows of logits are views of one array."""

        def _after(self, output: list[int]) -> Any:
            wanted = self.script[len(output)] if len(output) < len(self.script) else tokenizer.eos_token_id
            return peak[size - wanted : 2 * size - wanted]

    size = len(tokenizer)
    peak = np.zeros(2 * size, np.float32)
    peak[size] = 30
    return FreeModel(tokenizer)


def _likeliest(model: Any) -> None:
    """The least that a loop can do: it runs the model, and takes the likeliest token."""
    prompt, output = generation.Prompt([0]), list[int]()
    for _ in model.script:
        rows: list[list[Logits]] = model.read([generation.Read(prompt, output)])
        output.append(rows[0][0].best())


def _helpers(model: Any, budget: int) -> dict[str, Callable[[], object]]:
    def options(**given: Any) -> generation.Options:
        return generation.Options(**{"max_tokens": budget, "draft": False, **given})

    return {
        "generate": partial(generation.generate, model, CHAT, RECORDS, options()),
        "generate, with drafts": partial(generation.generate, model, CHAT, RECORDS, options(draft=True)),
        "generate, with details": partial(generation.generate, model, CHAT, RECORDS, options(details=True)),
        "stream": lambda: list(generation.stream(model, CHAT, RECORDS, options())),
    }


def _requests(client: Any, budget: int) -> dict[str, Callable[[], object]]:
    """The client's time counts too, so it leaves the replies unparsed."""

    def post(**fields: Any) -> None:
        create = client.chat.completions.with_streaming_response.create
        form = {"type": "json_schema", "json_schema": {"name": "records", "schema": RECORDS}}
        with create(model="scripted", messages=CHAT, max_tokens=budget, response_format=form, **fields) as reply:
            reply.read()

    return {
        "the server": partial(post, temperature=0),
        "the server, streaming": partial(post, temperature=0, stream=True),
        "the server, sampling with top_p": partial(post, top_p=0.9),
    }


def _stream_calls(calls: enforcer.ToolCalls, pieces: list[str]) -> None:
    stream = CallStream(calls)
    for piece in pieces:
        stream.push(piece)
    stream.finish()


def _followed(tokenizer: Any, size: int) -> Iterator[Row]:
    vocabulary, chance = enforcer.Vocabulary.from_tokenizer(tokenizer), random.Random(size)

    def row(name: str, constraint: Any, text: str, spare: int | None = None, run: Any = follow) -> Row:
        tokens = tokens_of(tokenizer, text)
        options = {} if spare is None else {"max_tokens": len(tokens) + spare}
        return Row(
            name, lambda: run(enforcer.compile(constraint, vocabulary), tokens, **options), len(tokens), run is follow
        )

    source, text = " ".join(words(chance, 20 * size)), json.dumps(records(size))
    yield row("a quote", enforcer.Quote(source), " ".join(source.split()[size : size + size // 2]))
    yield row("records under a budget", RECORDS, text, spare=20)
    lists = f"({' '.join('(' + ' '.join(words(chance, 4)) + ')' for _ in range(size // 9))})"
    yield row("a grammar", enforcer.Grammar(_LISTS), lists)
    yield row("a grammar under a budget", enforcer.Grammar(_LISTS), lists, spare=20)
    deep = "[1, " * (size // 5) + "2" + "]" * (size // 5)
    yield row("deep nesting", _TREE, deep)
    yield row("deep nesting under a budget", _TREE, deep, spare=size)
    yield row("deep nesting in a grammar", enforcer.Grammar(_LISTS), "(a " * (size // 3) + "b" + ")" * (size // 3))
    note = " ".join(words(chance, size // 2))
    yield row("so_far of a long string", {}, json.dumps({"note": note}), run=so_far)
    yield row("so_far after reasoning", enforcer.Reasoning(RECORDS), f"<think>{note}</think>{text}", run=so_far)
    calls = enforcer.ToolCalls([TOOL], style="hermes")
    call = '<tool_call>\n{"name": "save", "arguments": {"rows": %s}}\n</tool_call>'
    many = "\n".join(call % json.dumps([one]) for one in records(size * 2 // 3))
    for name, written in {"a long call": call % text, "many calls": many}.items():
        yield row(f"so_far of {name}", calls, written, run=so_far)
        pieces = [vocabulary.decode([token]) for token in tokens_of(tokenizer, written)]
        yield Row(f"CallStream of {name}", partial(_stream_calls, calls, pieces), len(pieces))


def _check(tokenizer: Any, size: int, folder: str) -> Row:
    from enforcer_cli import main

    path, text = Path(folder, "records.json"), json.dumps(records(10 * size))
    path.write_text(text)

    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if main(["check", json.dumps(RECORDS), str(path)]):
                raise RuntimeError("`enforcer check` refused a valid text")

    return Row("enforcer check, of ten times as many", run, len(tokens_of(tokenizer, text)))


def _learning(rounds: int) -> Figure:
    import chat_formats

    templates, count = [form.template for form in chat_formats.FORMATS.values()], iter(range(10**9))

    def each(use: Callable[[str], object]) -> None:
        for template in templates:
            use(f"{template}{{# {next(count)} #}}")  # which no cache knows

    render = partial(render_chat, messages=CHAT)
    own, other = quickest(rounds, partial(each, enforcer.ToolStyle.from_template), partial(each, render))
    return Figure(
        "A new chat template", "learning its style", own / len(templates), "its first use", other / len(templates)
    )


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    import scripted_server

    model, compiled = _free_model(tokenizer), enforcer.compile(RECORDS, enforcer.Vocabulary.from_tokenizer(tokenizer))
    rounds = -(-options.rounds // 3)
    for size in SIZES:
        model.says(text := json.dumps(records(size)))
        tokens, group = tokens_of(tokenizer, text), f"A token of {size:,}, under each feature"
        plain, least = quickest(options.rounds, partial(follow, compiled, tokens), partial(_likeliest, model))
        with scripted_server.serving(model) as client, tempfile.TemporaryDirectory() as folder:
            for name, run in (_helpers(model, 2 * len(tokens)) | _requests(client, 2 * len(tokens))).items():
                (own,) = quickest(rounds, run)
                yield Figure(group, name, own / len(tokens), "only picking tokens", least / len(tokens))
            for name, run, count, has_new_states in (*_followed(tokenizer, size), _check(tokenizer, size, folder)):
                if has_new_states:
                    first = seconds(run) / count
                    yield Figure(group, f"{name}, the first time", first, "a plain follower", plain / len(tokens))
                (own,) = quickest(rounds, run)
                yield Figure(group, name, own / count, "a plain follower", plain / len(tokens))
    yield _learning(rounds)
