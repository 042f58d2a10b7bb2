"""From a text to the probability of each label in one call.

A `Llama` has room for one sequence, so the tree of labels is read a branch at a time, each on top of its parent.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import overload

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from _enforcer_shared import classifier
from _enforcer_shared.classifier import Calibration, Chances
from _enforcer_shared.gguf_cache import GgufCache
from _enforcer_shared.gguf_template import GgufTemplate
from _enforcer_shared.label_prompt import Labels
from _enforcer_shared.label_tree import Fork, LabelTree, Node, shared_length

# A `Llama`'s weights and adapter are fixed when it is made.
_KEPT: weakref.WeakKeyDictionary[llama_cpp.Llama, dict[object, Calibration]] = weakref.WeakKeyDictionary()


@overload
def classify(llm: llama_cpp.Llama, text: str, labels: Labels, *, question: str | None = ...) -> Chances: ...
@overload
def classify(
    llm: llama_cpp.Llama, text: Iterable[str], labels: Labels, *, question: str | None = ..., balanced: bool = ...
) -> list[Chances]: ...
def classify(
    llm: llama_cpp.Llama,
    text: str | Iterable[str],
    labels: Labels,
    *,
    question: str | None = None,
    balanced: bool = False,
) -> Chances | list[Chances]:
    """Each label's probability for a text, the likeliest first, with the model's bias among the labels divided out.

    Args:
        llm: The model. Its GGUF's chat template is used, whatever its `chat_format`.
        text: A text, or a list of them, which gives a list.
        labels: The labels, or a mapping from each to a description that is scored in its place.
        question: What the labels answer. By default, what the text is about.
        balanced: The list holds all labels about equally often, so take the bias from it. Each result then depends
            on the other texts.

    Raises:
        ValueError: The labels are none, blank or repeated, a text is too long, or `llm` is loaded for embeddings.
    """
    return classifier.classify(LabelHost(llm), text, labels, question, balanced)


class LabelHost:
    def __init__(self, llm: llama_cpp.Llama) -> None:
        if llm.context_params.embeddings or llama_cpp.llama_model_has_encoder(llm.model):
            raise ValueError("classify needs a causal language model, loaded without embedding=True")
        self._llm, self._cache = llm, GgufCache(llm)
        # llama.cpp rounds the context up, but the host's arrays keep the size that was asked for.
        self.context: float = min(llm.n_ctx(), len(llm.input_ids))

    def render(self, messages: list[dict[str, str]]) -> str | None:
        return GgufTemplate(self._llm).render(messages) if "tokenizer.chat_template" in self._llm.metadata else None

    def encode(self, text: str, *, special: bool) -> list[int]:
        return list(self._llm.tokenize(text.encode(), add_bos=False, special=special))

    def start(self) -> list[int]:
        bos = self._llm.token_bos()
        return [bos] if self._llm.tokenize(b"a")[:1] == [bos] else []

    def calibrations(self) -> dict[object, Calibration]:
        return _KEPT.setdefault(self._llm, {})

    def read_opening(self, tokens: Sequence[int]) -> None:
        """The `Llama` keeps the last prompt, and `forks` goes on from what the next shares with it."""

    def forks(self, cache: None, prompt: Sequence[int], tree: LabelTree) -> Iterator[Fork]:
        llm, forgets = self._llm, self._cache.can_forget
        yield _fork(tree, (), self._read(prompt, 1, forgets)[0])
        restore = None if forgets else self._saved()
        for branch in tree.branches():
            if restore:
                restore()
            for start in range(0, len(branch), llm.n_batch):  # only the last batch's logits can be read
                nodes = branch[start : start + llm.n_batch]
                for node, logits in zip(nodes, self._read([*prompt, *nodes[-1]], len(nodes), True), strict=True):
                    yield _fork(tree, node, logits)

    def _read(self, tokens: Sequence[int], keep: int, goes_on: bool) -> NDArray[np.single]:
        """The logits after each of the last `keep` tokens. `goes_on` keeps what the model has read of the others."""
        llm = self._llm
        if known := shared_length([llm.input_ids[: llm.n_tokens].tolist(), tokens[:-keep]]) if goes_on else 0:
            self._cache.drop(llm.n_tokens - known)
        else:
            self._cache.reset()
        return self._cache.run(tokens[known:], keep)

    def _saved(self) -> Callable[[], None]:
        """A way back to the present state, for a model that cannot take tokens back."""
        llm, length = self._llm, self._llm.n_tokens
        state = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(llm.ctx, 0))()
        size = llama_cpp.llama_state_seq_get_data(llm.ctx, state, len(state), 0)

        def restore() -> None:
            self._cache.reset()
            if not llama_cpp.llama_state_seq_set_data(llm.ctx, state, size, 0):
                raise RuntimeError("llama.cpp cannot restore this model's state")
            llm.n_tokens = length

        return restore


def _fork(tree: LabelTree, node: Node, logits: NDArray[np.single]) -> Fork:
    shifted = logits - logits.max()
    return node, (shifted[tree.next_tokens[node]] - np.log(np.exp(shifted).sum())).tolist()
