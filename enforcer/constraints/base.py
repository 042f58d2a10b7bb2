"""What all constraints share, and what they are given to build their rules with."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from enforcer.constraints.places import Places
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.lexemes.text import LAST, RAW, Mode
from enforcer.engine.matching.machine import Machine
from enforcer.engine.matching.matcher import Matcher
from enforcer.engine.matching.steps import Steps
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.search import distance
from enforcer.engine.regular.terms import EVERYTHING, NEVER, UNBOUNDED, Term
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.runtime.tables import shared
from enforcer.engine.vocabulary.vocabulary import Vocabulary
from enforcer.languages.describe.description import Description, written
from enforcer.languages.parts.combinators import OneLexeme
from enforcer.languages.parts.free_text import free_text, until_triggers
from enforcer.languages.parts.markers import Markers, some_text
from enforcer.languages.schema.explain import Explanation
from enforcer.languages.schema.nodes.spelling import Alphabet
from enforcer.languages.styles import CallStyle


@dataclasses.dataclass
class Build:
    """One compilation, as seen from one part of the constraint."""

    op: Operation
    vocabulary: Vocabulary
    alphabet: Alphabet
    markers: Markers
    learn_style: Callable[[Vocabulary], CallStyle]  # from the chat template, for calls that were given none
    explainers: list[Callable[[], list[Explanation]]] = dataclasses.field(default_factory=list)  # one for each schema
    counting: list[Finishable] = dataclasses.field(default_factory=list)  # the rules that count tokens
    learned: list[CallStyle] = dataclasses.field(default_factory=list)  # the model's style, if some calls took it
    mode: Mode = LAST  # of a text that ends where this part does
    is_last: bool = True  # nothing follows it
    opens_answer: bool = False
    avoided: tuple[str, ...] = ()  # markers that free text must not open with
    takes_special: bool = False  # whether special tokens may come in free text and in patterns
    strict: bool = True  # as in `JsonSchema`, for the schemas inside a tag or a grammar

    @classmethod
    def of(cls, op: Operation, vocabulary: Vocabulary, learn_style: Callable[[Vocabulary], CallStyle]) -> "Build":
        return cls(op, vocabulary, _alphabet(op, vocabulary), markers_of(op, vocabulary, False), learn_style)

    def but(self, **fields: Any) -> "Build":
        twin = object.__new__(Build)  # `dataclasses.replace` would be much of the time for many tools
        twin.__dict__ = {**self.__dict__, **fields}
        return twin

    def hold(self, size: int) -> None:
        """Count bytes that the compiled constraint keeps outside its tables."""
        self.op.store.fixed += size

    def model_style(self) -> CallStyle:
        """Learn the style of calls from the vocabulary's chat template."""
        try:
            self.learned[:] = [self.learn_style(self.vocabulary)]
        except ConstraintError as error:
            raise ConstraintError(
                f'ToolCalls needs a style: pass the one that the prompt shows, such as style="hermes" ({error})'
            ) from None
        return self.learned[0]

    def within(self, *, first: bool, last: bool) -> "Build":
        mode, opens_answer = self.mode if last else RAW, self.opens_answer and first
        return self.but(mode=mode, is_last=self.is_last and last, opens_answer=opens_answer)

    def before(self, markers: Iterable[str]) -> "Build":
        """Make the build for a part that one of these follows. After an empty one comes what follows this part."""
        return self.but(mode=Markers.before(markers, self.mode), is_last=False, opens_answer=False)

    def marker(self, text: str) -> Finishable:
        return self.markers.rule(self.op, text, 0)

    def pattern(self, term: Term, most: int = UNBOUNDED) -> OneLexeme:
        return some_text(term, self.mode, most, special=self.markers.index if self.takes_special else None)

    def answer(self, term: Term) -> OneLexeme:
        """A user's pattern. After reasoning, it must not open in a way that would be read as a marker or as layout."""
        return self.pattern(self.unconfusing(term))

    def unconfusing(self, term: Term) -> Term:
        op = self.op
        for opening in (*self.avoided, *" \t\r\n") if self.avoided and self.opens_answer else ():
            confusing = terms.then(op, terms.literal(op, opening), EVERYTHING)
            narrower = terms.without(op, term, [confusing])
            if distance(op, terms.both(op, [term, confusing])) != NEVER and distance(op, narrower) != NEVER:
                term = narrower
        return term

    def free_text(self, banned: Iterable[str], before: Collection[str] = (), most: int = UNBOUNDED) -> OneLexeme:
        op, text = self.op, free_text(self.op, set(banned), before)
        openings = [terms.then(op, terms.literal(op, marker), EVERYTHING) for marker in self.avoided]
        return self.pattern(terms.without(op, text, openings) if openings else text, most)

    def until_triggers(
        self, triggered: Mapping[str, Finishable], *, loops: bool, banned: Collection[str] = ()
    ) -> Finishable:
        """Free text in which each trigger opens its rule, which spells the trigger too."""
        inner = self.before([*triggered, ""])
        return until_triggers(functools.partial(inner.free_text, [*banned, *triggered]), triggered, loops=loops)


@shared()
def _alphabet(op: Operation, vocabulary: Vocabulary) -> Alphabet:
    return Alphabet(CharSet.of_ranges(vocabulary._index.spellable) & ANY, vocabulary._index.has_backslash)


@shared()
def markers_of(op: Operation, vocabulary: Vocabulary, may_spell: bool) -> Markers:
    return Markers(vocabulary, _alphabet(op, vocabulary).missing, may_spell=may_spell)


class Constraint:
    """The base of all constraints. Equal constraints share one compiled form."""

    _key: Hashable
    has_validators = False  # its type has some that `parse` runs, and that the mask cannot enforce
    is_text = False  # its answer is one text, with no JSON or calls in it

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constraint) and type(other) is type(self) and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def parse(self, text: str) -> Any:
        """The value that a finished output stands for."""
        return text

    def parse_partial(self, text: str) -> Any:
        """Parse the start of an output, as plain data. None if there is nothing yet."""
        return text or None

    def places(self, text: str) -> Places:
        """Find where each part of the parsed value stands in the output."""
        return {"": (0, len(text))}

    def quotes(self, text: str) -> dict[str, tuple[int, int]]:
        """Map the JSON Pointer of each quote in a finished output to where the source first has that span."""
        return {}

    def left_out(self, text: str) -> dict[str, list[str]]:
        """Map the JSON Pointer of each object in a finished output to the declared keys that it lacks, if any."""
        return {}

    def describe(self, *, max_chars: int = 4000) -> str:
        """Say in words what is allowed, for a prompt. What does not fit in `max_chars` is marked with "…"."""
        if type(max_chars) is not int or max_chars < 1:
            raise ValueError(f"max_chars must be a whole number from 1 up, not {max_chars!r}")
        return written(self._description(max_chars), max_chars)

    def _description(self, room: int) -> Description:
        """Describe what is allowed, given `room` characters for the whole text."""
        raise NotImplementedError

    @property
    def tool_style(self) -> CallStyle | None:
        """The style of the first tool calls in it that have one."""
        return None

    @property
    def has_reasoning(self) -> bool:
        """Whether it has a `Reasoning` in it."""
        return False

    def with_source(self, text: str) -> "Constraint":
        """A copy in which each quote that has no source is a span of `text`. The same object if there is none."""
        return self._with_parts(lambda part: part.with_source(text))

    def with_tool_style(self, style: CallStyle) -> "Constraint":
        """A copy with this style for the tool calls that were given none. The same object if there are none."""
        return self._with_parts(lambda part: part.with_tool_style(style))

    def _with_parts(self, change: Callable[["Constraint"], "Constraint"]) -> "Constraint":
        """Copy it with each of the constraints in it changed. The same object if none is."""
        return self

    def _rule(self, build: Build) -> Finishable:
        raise NotImplementedError


def plain_matcher(constraint: Constraint, vocabulary: Vocabulary) -> Matcher:
    """Make a matcher with no budget, for the samples that priming and learning try. Any calls must have a style."""
    store = ConstraintStore(Limits(), vocabulary._store)
    with Operation(store) as op:
        build = Build.of(op, vocabulary, _no_style)
        machine = Machine(op, constraint._rule(build), vocabulary._index)
    steps = Steps(machine, store, counts_tokens=bool(build.counting))
    return Matcher(steps, steps.start)


def _no_style(vocabulary: Vocabulary) -> CallStyle:
    raise ConstraintError("a sample does not learn one")


def check_option(name: str, value: str, options: Sequence[str]) -> None:
    if value not in options:
        raise ConstraintError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
