"""A model that says what a test tells it to."""

import copy
import functools

import numpy as np

from enforcer.generation import TokenizerModel
from enforcer.hosting import Logits, render_chat


class ScriptedModel(TokenizerModel):
    """It prefers the next token of its script, and then the end token."""

    name, context = "scripted", 100_000

    def __init__(self, tokenizer, *, reply_opening="", template=None):
        super().__init__(self, _with_template(tokenizer, template))
        self._reply_opening, self._template, self.has_chat_template = reply_opening, template, True
        self.script, self.prompts, self.steps, self._prompt = [], [], 0, None
        self.before_step = lambda: None

    def says(self, text):
        self.script = self.encode(text)

    def render(self, messages, *, add_generation_prompt=False, **variables):
        if self._template:
            return render_chat(self._template, messages, add_generation_prompt=add_generation_prompt, **variables)
        history = "".join(f"{message['role']}: {message['content']}\n" for message in messages)
        return history + f"assistant: {self._reply_opening}" * add_generation_prompt

    def read_rows(self, reads):
        ((prompt, output, keep),) = reads
        self.before_step()
        if prompt is not self._prompt or len(output) < keep:
            self._prompt, self.steps, self.prompt_tokens = prompt, 0, prompt.tokens
            self.prompts.append(self.vocabulary.decode(prompt.tokens))
        self.steps, self.tokens_read = self.steps + 1, self.tokens_read + keep
        return [[Logits(self._after(output[: len(output) - back])) for back in reversed(range(keep))]]

    run = drop = reset = None

    def _after(self, output):
        logits = np.zeros(len(self.vocabulary) + 8, np.float32)  # real heads are often padded
        wanted = self.script[len(output)] if len(output) < len(self.script) else self.vocabulary.eos_token_ids[0]
        # Each position and history has a logprob of its own, so that one which strays is seen.
        logits[wanted] = 15 + len(output) / 100 + sum(output) % 97 / 10_000
        return logits


@functools.cache
def _with_template(tokenizer, template):
    if template == tokenizer.chat_template:
        return tokenizer
    twin = copy.copy(tokenizer)
    twin.chat_template = template
    return twin
