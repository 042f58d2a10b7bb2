"""Prepares one prompt and its constraint for a model, so that whatever can be refused is refused before it runs."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from enforcer.constraints.base import Constraint
from enforcer.constraints.checked import Checked
from enforcer.constraints.compiler import CompiledConstraint, compile
from enforcer.constraints.composite import Reasoning
from enforcer.constraints.tool_styles import ToolStyle
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.errors import ConstraintError
from enforcer.engine.runtime.limits import Limits
from enforcer.generation.images import images_of
from enforcer.generation.left_out import RIVALS
from enforcer.generation.loop import Guesser
from enforcer.generation.model import Model, Prompt
from enforcer.generation.output import Output
from enforcer.generation.prompts import chat_text, checked, room_after, text_prompt, users_text
from enforcer.generation.reasoning import ReasoningStyle, markers_of, opens
from enforcer.generation.search import Effort
from enforcer.generation.searcher import Searcher
from enforcer.generation.steering import Steering
from enforcer.hosting import Answer, Follower
from enforcer.languages.styles import tool_style

_USUAL_ATTEMPTS = 32
_USUAL_BUDGET, _BUDGET_WITH_REASONING = 512, 4096


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What `generate` and `stream` take on every host.

    Args:
        max_tokens: The budget, within which the output is complete and valid. By default 512, or 4,096 for a model
            that thinks first; and never more than is left of the context.
        limits: On the constraint's memory and work.
        details: Return an `Answer`, which says where the model was overridden and how sure it was.
        describe: Put `constraint.describe()` in the prompt, so that the model knows what is asked for.
        draft: Let the model check likely next tokens several at a time. By default, wherever that can work and pays.
        search: Where the constraint overrules the model inside a value, look for the likeliest valid one. By default,
            wherever the model can take tokens back. False also keeps checks and validators from steering.
        end_loops: Close a string or an array that repeats itself.
        reasoning: The markers of the model's reasoning, if its chat template does not show them. False keeps it from
            reasoning.
        batch_size: How many prompts of a list run together, where the host can batch.
        progress: Whether a list shows a progress bar. By default it does in a terminal or a notebook.
        template_variables: For the chat template.
        guesser: Makes each output's drafts, in place of a `Drafter`.
    """

    max_tokens: int | None = None
    limits: Limits | None = None
    details: bool = False
    describe: bool = False
    draft: bool | None = None
    search: bool | Effort | None = None
    end_loops: bool = False
    reasoning: ReasoningStyle = None
    batch_size: int = 8
    progress: bool | None = None
    template_variables: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    guesser: Callable[[Output], Guesser] | None = None

    @classmethod
    def named(cls, arguments: Mapping[str, Any], budget: str = "max_tokens") -> dict[str, Any]:
        """Pick the options out of some arguments, as they are. `budget` is the host's name for `max_tokens`."""
        ours = {field.name for field in dataclasses.fields(cls)} - {"max_tokens"} | {budget}
        return {name: arguments[name] for name in ours & arguments.keys()}

    @classmethod
    def split(cls, arguments: Mapping[str, Any], budget: str = "max_tokens") -> tuple["Options", dict[str, Any]]:
        """Part keyword arguments into our options and the others."""
        ours = cls.named(arguments, budget)
        others = {name: value for name, value in arguments.items() if name not in ours}
        return cls(max_tokens=ours.pop(budget, None), **ours), others


class Job:
    """A prompt's tokens, and a follower at the start of its output."""

    def __init__(self, model: Model, prompt: object, constraint: Constraint, options: Options) -> None:
        self._model, self._options = model, options
        self._reasoning: Reasoning | None = None  # that the template calls for
        prompt = checked(model, prompt)
        self._checked = constraint if isinstance(constraint, Checked) else None
        constraint = self._checked.constraint if self._checked else constraint
        constraint = constraint.with_source(model.control_tokens.plain(users_text(prompt)))
        continues = isinstance(prompt, str) and prompt and model.keeps_first_space
        vocabulary = model.continuing_vocabulary if continues else model.vocabulary
        self._compile = functools.partial(compile, vocabulary=vocabulary, limits=options.limits)
        teaches = None
        if (options.describe or not isinstance(prompt, str)) and not _has_own_style(vocabulary, constraint):
            constraint = constraint.with_tool_style(hermes := tool_style("hermes"))
            teaches = None if options.describe else hermes  # a description shows the format too
        compiled = self._compile(constraint)
        shown = compiled.constraint if options.describe else None
        if isinstance(prompt, str):
            self.prompt = Prompt(text_prompt(model, prompt, shown))
        else:
            variables = options.template_variables
            text = chat_text(model, prompt, shown=shown, style=compiled.constraint, teaches=teaches, **variables)
            text, compiled = self._with_reasoning(text, compiled)
            self.prompt = model.prompt(text, images_of(prompt))
        usual = _BUDGET_WITH_REASONING if self._reasoning else _USUAL_BUDGET
        wanted = usual if options.max_tokens is None else options.max_tokens
        self.max_tokens = room_after(model, self.prompt.tokens, wanted)
        self.follower = Follower(compiled, max_tokens=self.max_tokens, end_loops=options.end_loops)

    def _with_reasoning(self, text: str, compiled: CompiledConstraint) -> tuple[str, CompiledConstraint]:
        """Let a model that thinks do so before its answer."""
        constraint = compiled.constraint
        if isinstance(constraint, Reasoning) and opens(text, constraint.markers[0]):
            return text, self._compile(constraint.opened())
        style, calls = self._options.reasoning, constraint.tool_style
        if constraint.has_reasoning or not (markers := markers_of(self._model, style, calls)):
            return text, compiled
        answer = self._compile(constraint, vocabulary=self._model.continuing_vocabulary)
        text, block = markers.begin(text, answer, may_think=style is not False, has_calls=calls is not None)
        self._reasoning = block.before(constraint) if block else None
        return text, self._compile(self._reasoning) if self._reasoning else compiled

    def output(self, *, may_change: bool = True) -> Output:
        """A new output for the prompt. Unless it `may_change`, it is only judged, and never searched or steered."""
        model, follower, given = self._model, self.follower, self._checked
        sampler, constraint = model.sampler(self.prompt, self.max_tokens), follower.compiled.constraint
        search = self._options.search if may_change else False
        attempts = 1 if search is False else given.attempts if given else _USUAL_ATTEMPTS
        has_checks = given is not None or (constraint.has_validators and attempts > 1)
        return Output(
            self.prompt,
            follower.vocabulary,
            sampler,
            self.max_tokens,
            follower,
            alternatives=RIVALS if self._options.details else None,
            searcher=Searcher(model, self.prompt, sampler, constraint, search),
            steering=Steering(given.check if given else None, attempts) if has_checks else None,
        )

    @property
    def is_checked(self) -> bool:
        """Whether the output must pass a check of the user's own."""
        return self._checked is not None

    def without_reasoning(self, answer: Answer[Any]) -> Answer[Any]:
        """The answer, with the block that the template called for taken out of its text."""
        if self._reasoning is None or (answer.value is None and answer.error):
            return answer
        text, (opening, closing) = self._reasoning.answer_in(answer.text), self._reasoning.markers
        block = answer.text[: len(answer.text) - len(text)].rpartition(closing)[0]
        return dataclasses.replace(answer, text=text, reasoning=block.removeprefix(opening).strip() or None)


def _has_own_style(vocabulary: Vocabulary, constraint: Constraint) -> bool:
    """Whether any calls have been given a style, or can learn the model's."""
    if constraint.with_tool_style(tool_style("hermes")) is not constraint:
        try:
            ToolStyle.from_tokenizer(vocabulary)
        except ConstraintError:
            return False
    return True
