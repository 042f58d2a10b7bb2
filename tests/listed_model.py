"""A tiny model whose every probability is known."""

import numpy as np

import enforcer
from enforcer import generation
from enforcer.generation import Model, Options, Sampler
from enforcer.hosting import Logits

END = "<end>"
CHARACTERS = [chr(code) for code in range(9, 127)]


class ListedModel(Model):
    """`chances` maps the tokens written so far to those of the next, as texts. Any other has next to none."""

    def __init__(self, chances, words=(), sampling=None, stop=()):
        self._stop = stop
        self.texts = [END, *CHARACTERS, *words]
        super().__init__(self, enforcer.Vocabulary([None, *map(str.encode, self.texts[1:])], eos_token_ids=[0]))
        self._chances, self._sampling, self._held, self.passes = chances, sampling, [], 0

    render = None

    def encode(self, text, *, add_special=False):
        return [self.texts.index(character) for character in text]

    def sampler(self, prompt, max_tokens):
        sampler = Sampler(prompt.tokens, *filter(None, [self._sampling]))
        sampler.stop = self._stop
        return sampler

    def run(self, tokens, keep):
        self._held, self.passes = [*self._held, *tokens], self.passes + 1
        return [self._after(self._held[1 : len(self._held) - back]) for back in reversed(range(keep))]

    def _after(self, output):
        chances = self._chances(tuple(self.texts[token] for token in output))
        return Logits(np.log([chances.get(text, 1e-9) for text in self.texts]).astype(np.float32))

    def drop(self, count):
        del self._held[-count:]

    def reset(self):
        self._held = []

    def ask(self, constraint, function=generation.generate, **options):
        return function(self, ">", constraint, Options(**{"details": True, "draft": False, **options}))


def meaning(outputs, **options):
    """A model that writes one of some texts, each with its chance, a character at a time."""

    def chances(written):
        text, found = "".join(written), {}
        for output, chance in outputs.items():
            if output.startswith(text):
                following = output[len(text) :][:1] or END
                found[following] = found.get(following, 0) + chance
        return found or dict.fromkeys(['"', "}", END], 1)

    return ListedModel(chances, **options)
