"""Checks a request against the model, so that all that can be refused is refused before it waits its turn."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import enforcer
from enforcer.hosting import Drafter
from enforcer_server._backend import Backend
from enforcer_server._calls import CallEvents
from enforcer_server._constraints import answer_constraint, check_apart_from_layout
from enforcer_server._errors import ApiError
from enforcer_server._prompts import ChatPrompt, completion_tokens
from enforcer_server._requests import ChatRequest, CompletionRequest, Request
from enforcer_server._sampling import Guide, Sampler
from enforcer_server._tools import Tools

_COMPLETION_TOKENS = 16  # OpenAI's default for /v1/completions


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that the generation of one choice needs. It can be run once."""

    prompt: list[int]
    max_tokens: int
    vocabulary: enforcer.Vocabulary
    sampler: Sampler
    guide: Guide | None
    drafter: Drafter | None
    stream: enforcer.TextStream
    alternatives: int | None  # how many for each token; None for no logprobs
    calls: CallEvents | None = None


class Planner:
    def __init__(
        self,
        backend: Backend,
        *,
        reasoning: str | tuple[str, str] | None,
        tool_style: str | enforcer.ToolStyle | None,
        limits: enforcer.Limits | None,
        end_loops: bool = False,
        describe: bool = False,
        name: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.name, self._seed = name or backend.name, seed
        self.backend, self._reasoning, self._tool_style = backend, reasoning, tool_style or _own_style(backend)
        self._compile = functools.partial(enforcer.compile, limits=limits)
        self._guide = functools.partial(Guide, end_loops=end_loops)
        self._describe = describe

    def check_model(self, name: str | None) -> None:
        if name not in (None, self.name):
            message = f"the model {name!r} is not served here, only {self.name!r}"
            raise ApiError(message, status=404, param="model", code="model_not_found")

    def plan(self, request: ChatRequest | CompletionRequest) -> Iterator[Plan]:
        """One for each choice. The first meets any refusal, and the others are made when they are wanted."""
        self.check_model(request.model)
        size = len(self.backend.vocabulary)
        if not all(0 <= token < size for token in request.logit_bias):
            raise ApiError(f"logit_bias takes token ids from 0 to {size - 1}", param="logit_bias")
        if request.seed is None:
            request = request.model_copy(update={"seed": self._seed})
        plan = self._chat(request) if isinstance(request, ChatRequest) else self._completion(request)
        return itertools.chain([plan(0)], map(plan, range(1, request.n)))

    def _chat(self, request: ChatRequest) -> Callable[[int], Plan]:
        if request.top_logprobs and not request.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true", param="top_logprobs")
        answer = answer_constraint(request)
        if self._reasoning is not None and not isinstance(answer, enforcer.JsonSchema | None):
            check_apart_from_layout(request, self._compile(answer, self.backend.continuing_vocabulary))
        tools = Tools(request)
        calls = tools.calls(self._tool_style, has_format=answer is not None)
        may_answer = calls is None or tools.may_skip_calls
        shown = answer if self._describe and may_answer else None  # the tools are in the prompt already
        prompt = ChatPrompt(self.backend, request, tools.definitions, self._tool_style, shown)
        opened = self._reasoning is not None and prompt.opens_reasoning(self._reasoning)
        vocabulary = self.backend.vocabulary

        def compiled(then: enforcer.Constraint) -> enforcer.CompiledConstraint:
            if self._reasoning is not None:
                then = enforcer.Reasoning(then, style=self._reasoning, block="opened" if opened else "optional")
            return self._compile(then, vocabulary)

        constraint, rivals = calls or answer, None
        if calls and answer and may_answer:
            constraint, rivals = enforcer.AnyOf(calls, answer), (compiled(calls), compiled(answer))
        max_tokens = self._room(
            prompt.tokens, request.max_completion_tokens or request.max_tokens, request.prompt_field
        )
        whole = compiled(constraint) if constraint else None

        def plan(choice: int) -> Plan:
            stream = enforcer.TextStream(
                vocabulary,
                stop=request.stop,
                reasoning=self._reasoning,
                reasoning_opened=opened,
                tools=None if calls is None else self._tool_style,
                sentences=_wants_sentences(request),
                constrained=answer is not None,
            )
            matchers = (rivals[0].matcher(), rivals[1].matcher()) if rivals else None
            events = CallEvents(calls, custom=tools.custom, rivals=matchers, is_eager=request.stream) if calls else None
            return self._choice(request, choice, prompt.tokens, max_tokens, vocabulary, whole, stream, events)

        return plan

    def _completion(self, request: CompletionRequest) -> Callable[[int], Plan]:
        constraint = answer_constraint(request)
        prompt = completion_tokens(self.backend, request, constraint if self._describe else None)
        continues_text = any(map(self.backend.vocabulary.token_bytes, prompt))
        vocabulary = self.backend.continuing_vocabulary if continues_text else self.backend.vocabulary
        # The default would squeeze nearly every constrained value.
        wanted = request.max_tokens or (None if constraint else _COMPLETION_TOKENS)
        max_tokens = self._room(prompt, wanted, request.prompt_field)
        compiled = self._compile(constraint, vocabulary) if constraint else None

        def plan(choice: int) -> Plan:
            stream = enforcer.TextStream(
                vocabulary, stop=request.stop, sentences=_wants_sentences(request), constrained=constraint is not None
            )
            return self._choice(request, choice, prompt, max_tokens, vocabulary, compiled, stream, None)

        return plan

    def _choice(
        self,
        request: Request,
        choice: int,
        prompt: list[int],
        max_tokens: int,
        vocabulary: enforcer.Vocabulary,
        compiled: enforcer.CompiledConstraint | None,
        stream: enforcer.TextStream,
        calls: CallEvents | None,
    ) -> Plan:
        guide, most = self._guide(compiled, max_tokens) if compiled else None, self.backend.most_drafted
        return Plan(
            prompt=prompt,
            max_tokens=max_tokens,
            vocabulary=vocabulary,
            sampler=Sampler(request, prompt, choice),
            guide=guide,
            drafter=Drafter(vocabulary, prompt, guide.follower if guide else None, most=most) if most else None,
            stream=stream,
            alternatives=request.alternatives,
            calls=calls,
        )

    def _room(self, prompt: list[int], wanted: int | None, param: str) -> int:
        if not prompt:
            raise ApiError("the prompt is empty, and this model adds no token to start from", param=param)
        left = self.backend.context - len(prompt)
        if left < 1:
            message = (
                f"the prompt has {len(prompt)} tokens, and the context holds {self.backend.context} with the reply"
            )
            raise ApiError(message, param=param, code="context_length_exceeded")
        return min(left, wanted or left)


def _own_style(backend: Backend) -> str | enforcer.ToolStyle:
    try:
        return backend.tool_style()
    except enforcer.ConstraintError as error:
        logging.getLogger("enforcer_server").warning("Tool calls will be in the hermes style: %s", error)
        return "hermes"


def _wants_sentences(request: Request) -> bool:
    return request.stream and request.stream_options.sentences
