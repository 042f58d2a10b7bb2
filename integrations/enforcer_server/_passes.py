"""Runs the model for one reply. With drafts, one pass gives the logits of several steps."""

from collections.abc import Iterator

from enforcer.hosting import Drafter
from enforcer_server._backend import Backend, Logits
from enforcer_server._planning import Plan


def next_logits(backend: Backend, plan: Plan, output: list[int]) -> Iterator[Logits]:
    """The logits after `output`, to which the caller adds one token each time."""
    backend.reset()
    unread = plan.prompt
    while True:
        draft = _draft(plan.drafter, output, plan.max_tokens)
        rows, kept = backend.run([*unread, *draft], len(draft) + 1), 0
        yield rows[0]
        while kept < len(draft) and output[-1] == draft[kept]:
            kept += 1
            yield rows[kept]
        backend.drop(len(draft) - kept)
        unread = output[-1:]


def _draft(drafter: Drafter | None, output: list[int], max_tokens: int) -> list[int]:
    """The reply's last token is never read, so a draft stays within the context."""
    return drafter.propose(output)[: max_tokens - len(output) - 1] if drafter else []
