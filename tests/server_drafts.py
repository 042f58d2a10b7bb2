"""Holds a server that drafts against one that does not."""

from contextlib import contextmanager
from unittest import mock

import pytest

from scripted_server import serving

GREEDY, SAMPLED = {"temperature": 0}, {"temperature": 0.8, "seed": 1, "frequency_penalty": 0.1}
either_sampling = pytest.mark.parametrize("sampling", [GREEDY, SAMPLED], ids=["greedy", "sampled"])


class Pair:
    def __init__(self, backends, clients, rounding):
        self._backends, self._clients, self._rounding = backends, clients, rounding
        self.drafts = []  # the length of each pass's, in the latest reply

    def same(self, **request):
        """The whole reply, once both servers have given it, and the same stream. It takes fewer passes with drafts."""
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        for options in (streamed, {}):
            sides = zip(self._backends, self._clients, strict=True)
            (plain, steps), (drafted, passes) = (_ask(*side, {**request, **options}) for side in sides)
            assert _leaves(drafted) == pytest.approx(_leaves(plain), abs=self._rounding)
            assert len(passes) < len(steps) == plain[-1]["usage"]["completion_tokens"]
        self.drafts = passes
        return plain[0]


@contextmanager
def paired(plain, drafted, *, rounding=0, **options):
    with serving(plain, **options) as first, serving(drafted, draft=True, **options) as second:
        yield Pair((plain, drafted), (first, second), rounding)


def _ask(backend, client, request):
    """The chunks or the one reply, and the length of each pass's draft."""
    route = client.chat.completions if "messages" in request else client.completions
    with mock.patch.object(backend, "read", wraps=backend.read) as read:
        reply = route.create(model="scripted", **request)
        parts = [part.to_dict() for part in (reply if request.get("stream") else [reply])]
    return parts, [call.args[0][0].keep - 1 for call in read.call_args_list]


def _leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    kept = [(key, item) for key, item in items if key not in ("id", "created")]
    return {name: leaf for key, item in kept for name, leaf in _leaves(item, f"{path}/{key}").items()}
