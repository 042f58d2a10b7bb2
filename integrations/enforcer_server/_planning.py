"""Checks a request against the model, so that all that can be refused is refused before it waits its turn."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry

import enforcer
from enforcer import generation
from enforcer.generation import Model, Output, Prompt, ReasoningStyle, Sampler, Sampling
from enforcer.hosting import Follower, Metrics
from enforcer_server._calls import CallEvents
from enforcer_server._classify import Labelled, classify
from enforcer_server._constraints import answer_constraint
from enforcer_server._errors import ApiError
from enforcer_server._events import Event
from enforcer_server._generation import Plan, generate
from enforcer_server._prompts import chat_prompt, chat_text, completion_prompts
from enforcer_server._requests import ChatRequest, ClassifyRequest, CompletionRequest, Request
from enforcer_server._tools import Tools

_COMPLETION_TOKENS = 16  # OpenAI's default for /v1/completions


@dataclasses.dataclass(kw_only=True)
class Planner:
    """Turns requests into steps of the model. Its fields are `serve`'s options."""

    model: Model
    name: str
    reasoning: ReasoningStyle = None
    tool_style: str | enforcer.ToolStyle | None = None
    limits: enforcer.Limits | None = None
    draft: bool | None = None
    search: bool | None = None
    end_loops: bool = False
    describe: bool = False
    seed: int | None = None
    max_images: int = 16

    def __post_init__(self) -> None:
        generation.check_drafts(self.model, self.draft)
        generation.check_search(self.model, self.search)
        self.registry = CollectorRegistry()
        self._metrics = Metrics(self.registry)
        self._compile = functools.partial(enforcer.compile, limits=self.limits)
        try:
            style, self._teaches = self.tool_style or enforcer.ToolStyle.from_tokenizer(self.model.vocabulary), False
        except enforcer.ConstraintError as error:
            logging.getLogger("enforcer_server").warning("Prompts will ask for calls in the hermes style: %s", error)
            style, self._teaches = "hermes", True
        self._style = enforcer.ToolStyle.of(style)
        self._markers = generation.markers_of(self.model, self.reasoning, self._style)

    def check_model(self, name: str | None) -> None:
        """Refuse a request for another model."""
        if name not in (None, self.name):
            message = f"the model {name!r} is not served here, only {self.name!r}"
            raise ApiError(message, status=404, param="model", code="model_not_found")

    def plan_labels(self, request: ClassifyRequest) -> Iterator[list[Labelled]]:
        """Return the steps that classify a request's texts."""
        self.check_model(request.model)
        return classify(self.model, request)

    def plan(self, request: ChatRequest | CompletionRequest) -> Iterator[list[Event]]:
        """Return the steps that answer a request. The model runs only as they are asked for."""
        self.check_model(request.model)
        size = len(self.model.vocabulary)
        if not all(0 <= token < size for token in request.logit_bias):
            raise ApiError(f"logit_bias takes token ids from 0 to {size - 1}", param="logit_bias")
        if request.seed is None:
            request = request.model_copy(update={"seed": self.seed})
        try:
            prompts = [self._chat(request)] if isinstance(request, ChatRequest) else self._completions(request)
        except enforcer.ConstraintError as error:
            self._metrics.refused(error)
            raise
        choices = (plan(choice) for plan in prompts for choice in range(request.n))
        return (step for plan in choices for step in generate(self.model, plan, self._metrics, draft=self.draft))

    def _chat(self, request: ChatRequest) -> Callable[[int], Plan]:
        if request.top_logprobs and not request.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true", param="top_logprobs")
        model, answer, tools = self.model, answer_constraint(request), Tools(request)
        calls = tools.calls(self._style, has_format=answer is not None)
        may_answer = calls is None or tools.may_skip_calls
        shown = answer if self.describe and may_answer else None  # the tools are in the prompt already
        text = chat_text(model, request, tools.definitions, self._style, self._teaches, shown)
        block, began = None, time.perf_counter()
        if self._markers:
            plain = self._compile(answer, model.continuing_vocabulary) if answer else None
            may_think = self.reasoning is not False and request.may_think
            text, block = self._markers.begin(text, plain, may_think=may_think, has_calls=bool(calls))

        def compiled(then: enforcer.Constraint) -> enforcer.CompiledConstraint:
            return self._compile(block.before(then) if block else then, model.vocabulary)

        constraint, rivals = calls or answer, None
        if calls and answer and may_answer:
            constraint, rivals = enforcer.AnyOf(calls, answer), (compiled(calls), compiled(answer))
        whole = compiled(constraint) if constraint else None
        seconds = time.perf_counter() - began

        def readers() -> tuple[enforcer.TextStream, CallEvents | None]:
            stream = enforcer.TextStream(
                model.vocabulary,
                stop=request.stop,
                reasoning=block.markers if block else None,
                reasoning_opened=bool(block and block.is_opened),
                tools=None if calls is None else self._style,
                sentences=request.wants_sentences,
                constrained=answer is not None,
            )
            matchers = (rivals[0].matcher(), rivals[1].matcher()) if rivals else None
            events = CallEvents(calls, custom=tools.custom, rivals=matchers, is_eager=request.stream) if calls else None
            return stream, events

        prompt = chat_prompt(model, request, text, self.max_images)
        max_tokens = self._room(prompt.tokens, request.max_completion_tokens or request.max_tokens, request)
        choices = self._choices(request, prompt, max_tokens, model.vocabulary, whole, readers)
        if whole:
            self._metrics.served(whole, seconds)
        return choices

    def _completions(self, request: CompletionRequest) -> list[Callable[[int], Plan]]:
        answer = answer_constraint(request)
        texts = completion_prompts(self.model, request, answer if self.describe else None)
        return [self._completion(request, tokens, answer) for tokens in texts]

    def _completion(
        self, request: CompletionRequest, tokens: list[int], constraint: enforcer.Constraint | None
    ) -> Callable[[int], Plan]:
        continues_text = any(map(self.model.vocabulary.token_bytes, tokens))
        vocabulary = self.model.continuing_vocabulary if continues_text else self.model.vocabulary
        # The default would squeeze nearly every constrained value.
        max_tokens = self._room(tokens, request.max_tokens or (None if constraint else _COMPLETION_TOKENS), request)

        def readers() -> tuple[enforcer.TextStream, None]:
            stream = enforcer.TextStream(
                vocabulary, stop=request.stop, sentences=request.wants_sentences, constrained=constraint is not None
            )
            return stream, None

        began, compiled = time.perf_counter(), self._compile(constraint, vocabulary) if constraint else None
        seconds = time.perf_counter() - began
        choices = self._choices(request, Prompt(tokens), max_tokens, vocabulary, compiled, readers)
        if compiled:
            self._metrics.served(compiled, seconds)
        return choices

    def _choices(
        self,
        request: Request,
        prompt: Prompt,
        max_tokens: int,
        vocabulary: enforcer.Vocabulary,
        compiled: enforcer.CompiledConstraint | None,
        readers: Callable[[], tuple[enforcer.TextStream, CallEvents | None]],
    ) -> Callable[[int], Plan]:
        """Return a function that makes a choice's plan from its number."""
        follower = Follower(compiled, max_tokens=max_tokens, end_loops=self.end_loops) if compiled else None
        sampling = Sampling(**{field.name: getattr(request, field.name) for field in dataclasses.fields(Sampling)})
        tokens, alternatives = prompt.tokens, request.alternatives

        def plan(choice: int) -> Plan:
            sampler, (stream, calls) = Sampler(tokens, sampling, choice), readers()
            searcher = None
            if compiled and self.search is not False:
                searcher = generation.Searcher(self.model, prompt, sampler, compiled.constraint, self.search)
            output = Output(
                prompt, vocabulary, sampler, max_tokens, follower, alternatives=alternatives, searcher=searcher
            )
            counted = 0 if choice else len(tokens)
            return Plan(output, searcher, stream, alternatives, calls, prompt_tokens=counted)

        return plan

    def _room(self, tokens: list[int], wanted: int | None, request: Request) -> int:
        try:
            return generation.room_after(self.model, tokens, wanted)
        except ValueError as error:
            code = "context_length_exceeded" if tokens else None
            raise ApiError(str(error), param=request.prompt_field, code=code) from None
