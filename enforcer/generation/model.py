"""The contract between the generation loop and a host's model."""

import abc
import functools
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.vocabulary.tokenizers import unwrap
from enforcer.generation.control_tokens import ControlTokens
from enforcer.generation.images import Image, Images
from enforcer.generation.pass_times import PassTimes
from enforcer.generation.sampling import Sampler
from enforcer.hosting import Logits

Message = dict[str, Any]
Node = tuple[int, ...]  # of a tree of continuations: the tokens that lead to it


class Prompt(NamedTuple):
    """What a model reads before it writes. Images of one size have the same tokens, so a cache compares both."""

    tokens: list[int]
    images: Images | None = None

    def has_images_of(self, other: "Prompt") -> bool:
        """Whether the two have the same images, or none."""
        return (self.images and self.images.items) == (other.images and other.images.items)


class Read(NamedTuple):
    """A request for the logits after each of the last `keep` tokens of a prompt and its output."""

    prompt: Prompt
    output: Sequence[int] = ()
    keep: int = 1

    @property
    def tokens(self) -> list[int]:
        return [*self.prompt.tokens, *self.output]


@dataclass
class Experience:
    """What has been learned about a host's model, for as long as that lives."""

    pass_times: PassTimes = field(default_factory=PassTimes)
    label_priors: dict[object, Any] = field(default_factory=dict)


_EXPERIENCE: dict[int, Experience] = {}  # by identity, since MLX's models cannot be hashed


class Model(abc.ABC):
    """Adapts a host's model, for one thread at a time. `render` and `encode` may be called while it runs.

    Args:
        weights: The host's own object.
        vocabulary: For an output that opens a text, with the chat template if there is one.
    """

    context = sys.maxsize  # the most tokens of a prompt and its output
    cannot_drop = ""  # why not, if it cannot take tokens back
    cannot_see = "the model is given only text"  # why not, if it cannot read images
    max_rows = 1  # the most sequences in one pass
    max_keep = 256  # the most rows of logits for one sequence
    is_frozen = False  # its weights cannot change between calls
    keeps_first_space = False  # of an output that continues a text, even under SentencePiece

    def __init__(self, weights: object, vocabulary: Vocabulary) -> None:
        if id(weights) not in _EXPERIENCE:
            _EXPERIENCE[id(weights)] = Experience()
            weakref.finalize(weights, _EXPERIENCE.pop, id(weights), None)
        self.vocabulary, self.experience = vocabulary, _EXPERIENCE[id(weights)]
        self.cached: list[int] | None = []  # the tokens that it has read, or None after a failure
        self.tokens_read, self.has_chat_template = 0, bool(vocabulary.chat_template)

    @abc.abstractmethod
    def render(self, messages: list[Message], **variables: Any) -> str:
        """Apply the chat template."""

    @abc.abstractmethod
    def encode(self, text: str, *, add_special: bool = False) -> list[int]:
        """Tokenize a text in which names stand for special tokens. `add_special` adds those that go around a text."""

    @abc.abstractmethod
    def run(self, tokens: Sequence[int], keep: int) -> Sequence[Logits]:
        """Read more tokens, and give the logits after each of the last `keep`."""

    @abc.abstractmethod
    def drop(self, count: int) -> None:
        """Forget the last tokens. It is never called if the model `cannot_drop`."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget all tokens."""

    def sampler(self, prompt: Prompt, max_tokens: int) -> Sampler:
        """What picks the tokens of one output."""
        return Sampler(prompt.tokens)

    @functools.cached_property
    def continuing_vocabulary(self) -> Vocabulary:
        """The vocabulary for an output whose first space is real."""
        known = self.vocabulary
        if not known.dummy_prefix:
            return known
        tokens = [known.token_bytes(token) for token in range(len(known))]
        names = ("eos_token_ids", "special_tokens", "chat_template", "bos_token", "eos_token", "render_chat")
        return Vocabulary(tokens, **{name: getattr(known, name) for name in names})

    def added_tokens(self) -> Iterable[str]:
        """The tokens that are text, but that the tokenizer matches whole, as Qwen's does `<tool_call>`."""
        return ()

    @functools.cached_property
    def control_tokens(self) -> ControlTokens:
        """Keeps their names in users' text from becoming those tokens."""
        return ControlTokens(self.vocabulary, self.added_tokens())

    def tokenize(self, text: str, *, add_special: bool = False) -> list[int]:
        """Tokenize as `encode` does, but keep as text the names that `control_tokens` has escaped."""
        text.encode()  # a lone surrogate gets a ValueError here, and a puzzling error from a tokenizer
        return self.control_tokens.unescaped(text, self.encode(text, add_special=add_special))

    def prompt(self, text: str, images: Sequence[Image] = ()) -> Prompt:
        """Tokenize a rendered chat, and give it its images. Raises ValueError if it cannot read them."""
        if images:
            raise ValueError(f"the chat has an image, and {self.cannot_see}")
        return Prompt(self.tokenize(text))

    def read(self, reads: Sequence[Read]) -> list[Sequence[Logits]]:
        """The logits for up to `max_rows` sequences, of which only what is new is read."""
        began, before = time.perf_counter(), self.tokens_read
        found = self.read_rows(reads)
        for rows in found:
            rows[0].check()  # which also waits for the device
        self.experience.pass_times.record(self.tokens_read - before, time.perf_counter() - began)
        return found

    def read_rows(self, reads: Sequence[Read]) -> list[Sequence[Logits]]:
        """What `read` does. A model that runs several sequences together has its own."""
        return [self.go_to(read.tokens, read.keep) for read in reads]

    def go_to(self, tokens: list[int], keep: int) -> Sequence[Logits]:
        """Drop what a sequence does not share with the last one, and run the rest."""
        cached, self.cached = self.cached, None
        known = shared_length(cached or [], tokens[:-keep])
        if cached is None or (known < len(cached) and (self.cannot_drop or not known)):
            known = 0
            self.reset()
        elif known < len(cached):
            self.drop(len(cached) - known)
        rows = self.run(tokens[known:], keep)
        self.cached, self.tokens_read = tokens, self.tokens_read + len(tokens) - known
        return rows

    def read_tree(self, root: Read, nodes: Iterable[Node]) -> Iterator[tuple[Node, Logits]]:
        """The logits after each of some continuations of a sequence, in the order of their tokens."""
        restore = None
        if self.cannot_drop:
            (logits,) = self.read([root])[0]
            if () in (nodes := list(nodes)):
                yield (), logits
            nodes, restore = filter(None, nodes), self.checkpoint()
        for branch in _branches(nodes, self.max_keep):
            if restore:
                restore()
            (rows,) = self.read([Read(root.prompt, [*root.output, *branch[-1]], len(branch))])
            yield from zip(branch, rows, strict=True)

    def read_trees(self, roots: Sequence[Read], nodes: Sequence[Node]) -> Iterator[Iterable[tuple[Node, Logits]]]:
        """What `read_tree` gives for each root, which a model may read together. Use each up before the next."""
        return (self.read_tree(root, nodes) for root in roots)

    def checkpoint(self) -> Callable[[], None] | None:
        """A way back to what it has read now, for a model that `cannot_drop`. Without one, it reads that again."""
        return None


def _branches(nodes: Iterable[Node], longest: int) -> list[list[Node]]:
    """The nodes in runs, in which each is the parent of the next."""
    branches: list[list[Node]] = []
    for node in sorted(nodes):
        if not branches or node[:-1] != branches[-1][-1] or len(branches[-1]) == longest:
            branches.append([])
        branches[-1].append(node)
    return branches


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two lists, or two tuples, open with."""
    low, high = 0, min(len(first), len(second))
    while low < high:  # by halves, since slices are compared in C
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


class TokenizerModel(Model):
    """A model that has a transformers tokenizer, which may come inside a processor."""

    unwrap = staticmethod(unwrap)

    def __init__(self, weights: object, tokenizer: Any, eos_token_ids: Iterable[int] | None = None) -> None:
        super().__init__(weights, Vocabulary.from_tokenizer(tokenizer, eos_token_ids=eos_token_ids))
        self.tokenizer = unwrap(tokenizer)

    def render(self, messages: list[Message], **variables: Any) -> str:
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, **variables))

    def encode(self, text: str, *, add_special: bool = False) -> list[int]:
        opens_itself = self.tokenizer.bos_token is not None and text.startswith(self.tokenizer.bos_token)
        return list(self.tokenizer.encode(text, add_special_tokens=add_special and not opens_itself))

    def added_tokens(self) -> Iterable[str]:
        return list(self.tokenizer.get_added_vocab())
