"""The real application on loopback, over a model that says what a test tells it to."""

import socket
import threading
from contextlib import contextmanager

import numpy as np

import enforcer
from enforcer.hosting import render_chat
from enforcer_server._app import create_app
from enforcer_server._planning import Planner
from enforcer_server._shutdown import GracefulServer
from server_support import connect


class ScriptedModel:
    """It prefers the next token of its script, and then the end token."""

    name, context, most_drafted = "scripted", 100_000, 0

    def __init__(self, tokenizer, *, reply_opening="", template=None):
        self._tokenizer, self._reply_opening, self._template = tokenizer, reply_opening, template
        self.vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
        self.continuing_vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer, dummy_prefix=False)
        self.script, self.prompts, self.steps = [], [], 0
        self.before_step = lambda: None

    def says(self, text):
        self.script = self.encode(text, add_special=False)

    def render(self, messages, *, add_generation_prompt, **variables):
        if self._template:
            return render_chat(self._template, messages, add_generation_prompt=add_generation_prompt, **variables)
        history = "".join(f"{message['role']}: {message['content']}\n" for message in messages)
        return history + f"assistant: {self._reply_opening}" * add_generation_prompt

    def tool_style(self):
        return enforcer.ToolStyle.from_template(self._template or "")

    def encode(self, text, *, add_special):
        return self._tokenizer.encode(text, add_special_tokens=add_special)

    def reset(self):
        self._read = None

    def run(self, tokens, keep):
        self.before_step()
        if self._read is None:
            length = len(tokens) - keep + 1
            self.prompts.append(self.vocabulary.decode(tokens[:length]))
            self._read, tokens, self.steps = [], tokens[length:], 0
        self._read += tokens
        self.steps += 1
        return np.stack([self._after(self._read[: len(self._read) - back]) for back in reversed(range(keep))])

    def drop(self, count):
        del self._read[len(self._read) - count :]

    def _after(self, output):
        logits = np.zeros(len(self.vocabulary) + 8, np.float32)  # real heads are often padded
        wanted = self.script[len(output)] if len(output) < len(self.script) else self.vocabulary.eos_token_ids[0]
        # Each position and history has a logprob of its own, so that one which strays is seen.
        logits[wanted] = 15 + len(output) / 100 + sum(output) % 97 / 10_000
        return logits


@contextmanager
def serving(model, **options):
    with running(model, **options) as (client, _):
        yield client


@contextmanager
def running(model, *, api_key=None, max_queue=8, max_body_bytes=1 << 16, grace_period=5, **options):
    """A client, and the server. It has a seed, since a request that names no temperature is sampled."""
    planner = Planner(model, **{"reasoning": None, "tool_style": None, "limits": None, "seed": 0, **options})
    app = create_app(planner, api_key=api_key, max_queue=max_queue, max_body_bytes=max_body_bytes)
    server = GracefulServer(app, grace_period=grace_period, log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread.start()
        try:
            with connect(base_url, api_key) as client:
                yield client, server
        finally:
            server.should_exit = True
            thread.join()
