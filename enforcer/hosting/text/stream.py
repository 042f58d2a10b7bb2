"""The one path from tokens to text, so that a streamed response and a whole one cannot differ."""

import operator
from collections.abc import Iterable

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.hosting.text.channels import Router
from enforcer.hosting.text.characters import Character, Decoder, first_match, undecided_from
from enforcer.hosting.text.markers import Markers
from enforcer.hosting.text.pieces import Cutter, Piece
from enforcer.hosting.text.stops import Stops
from enforcer.languages.styles import CallStyle, reasoning_markers, tool_style


class TextStream:
    """The exact text of one output, in pieces, as its tokens arrive.

    Args:
        vocabulary: Its `dummy_prefix` says whether a space that opens the output is dropped.
        stop: Strings that end the content, and are left out of it.
        reasoning: "think", "gemma4", or an opening and a closing marker.
        reasoning_opened: The prompt already ends with the opening marker.
        tools: A style of tool calls, as for `ToolCalls`.
        sentences: Give content and reasoning in whole sentences.
        constrained: The answer is a constrained value, so stop strings and markers inside it are only text.

    >>> stream = TextStream(Vocabulary([b" Caucas", b"us", None], eos_token_ids=[2]), stop=["assistant"])
    >>> stream.push(0), stream.push(1), stream.finish()
    ([], [Piece(channel='content', text=' Caucasus', positions=(0, 1))], [])
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        stop: str | Iterable[str] = (),
        reasoning: str | tuple[str, str] | None = None,
        reasoning_opened: bool = False,
        tools: str | CallStyle | None = None,
        sentences: bool = False,
        constrained: bool = False,
    ) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(f"expected a Vocabulary, not {type(vocabulary).__name__}: use Vocabulary.from_tokenizer")
        if reasoning_opened and reasoning is None:
            raise ValueError("reasoning_opened needs a `reasoning` style, whose marker closes the block")
        opening, closing = ("", "") if reasoning is None else reasoning_markers(reasoning)
        self._vocabulary, self._is_constrained = vocabulary, constrained
        self._markers = Markers(vocabulary, opening, closing, None if tools is None else tool_style(tools))
        self._decoder, self._stops = Decoder(), Stops(stop)
        self._router = Router(self._markers, is_opened=reasoning_opened, is_constrained=constrained)
        self._cutter = Cutter(sentences=sentences)
        self._count = 0
        self._drops_space, self._is_finished = vocabulary.dummy_prefix, False
        # While nothing is held: the texts that would end that, and their first characters.
        self._awaited: list[str] | None = None
        self._initials: frozenset[str] = frozenset()

    @property
    def stopped(self) -> bool:
        """Whether a stop string has matched. Later tokens give no text."""
        return self._stops.has_matched

    def push(self, token: int) -> list[Piece]:
        """Take the next token, and return the pieces that it settles."""
        if self._awaited is not None and (data := self._vocabulary.token_bytes(operator.index(token))):
            try:
                text = data.decode()
            except UnicodeDecodeError:
                text = ""
            if text and (self._initials.isdisjoint(text) or _is_clear_of(text, self._awaited)):
                self._count += 1
                # A named tuple's own constructor would take a third of the time.
                return [tuple.__new__(Piece, (self._cutter.channel, text, (self._count - 1,)))]
        if self._is_finished:
            raise RuntimeError("this stream has finished: each output needs a TextStream of its own")
        characters = self._read(operator.index(token))
        self._count += 1
        pieces = self._pieces(characters, final=False)
        self._find_awaited()
        return pieces

    def finish(self) -> list[Piece]:
        """End the output, and return all that was held back."""
        self._is_finished, self._awaited = True, None
        return self._pieces(self._decoder.flush(), final=True)

    def _find_awaited(self) -> None:
        stops, cutter = self._stops, self._cutter
        is_busy = stops.held or stops.has_matched or self._decoder.waiting or self._drops_space
        awaited = self._router.awaited() if cutter.passes_tokens and not is_busy else None
        if awaited is not None:
            if cutter.channel == "content" and not self._is_constrained:
                awaited = [*awaited, *stops.strings]
            self._initials = frozenset([text[0] for text in awaited])
        self._awaited = awaited

    def _read(self, token: int) -> list[Character]:
        if token in self._markers.stand_ins:
            self._drops_space = False
            return [*self._decoder.flush(), Character(self._markers.stand_ins[token], (self._count,))]
        data = self._vocabulary.token_bytes(token) or b""
        if not data and self._router.channel == "tool_call":
            data = self._vocabulary.token_name(token).encode()
        # A matcher drops the space of the very first token only, even if that one is special.
        if self._drops_space and (data or self._is_constrained):
            data, self._drops_space = data.removeprefix(b" "), False
        return self._decoder.read(data, self._count)

    def _pieces(self, characters: list[Character], *, final: bool) -> list[Piece]:
        if self.stopped:
            return []
        pieces, cutter, stops = [], self._cutter, self._stops
        for channel, run in self._router.route(characters, final=final):
            if channel != cutter.channel:
                pieces += self._flush()
                cutter.channel = channel
            cutter.add(stops.sift(run) if channel == "content" and not self._is_constrained else run)
            if stops.has_matched:
                break
        if final or stops.has_matched:
            return pieces + self._flush()
        held = stops.held or self._router.held
        return pieces + cutter.cut(min(held[0].positions if held else self._decoder.waiting, default=self._count))

    def _flush(self) -> list[Piece]:
        self._cutter.add(self._stops.flush())
        return self._cutter.flush(self._count)


def _is_clear_of(text: str, targets: list[str]) -> bool:
    return undecided_from(text, targets) == len(text) and first_match(text, targets) is None
