"""Shows which limits reach the engine."""

import enforcer

FLAGS = ("--memory-limit", "512MiB", "--work-limit", "60M")
ROOMY = enforcer.Limits(memory=512 << 20, work=60_000_000)
NO_WORK = enforcer.Limits(work=1)


def limits_used(monkeypatch):
    """A set that gains the limits of each compilation from now on."""
    seen, compile = set(), enforcer.compile

    def recording(constraint, vocabulary, *, limits=None):
        seen.add(limits)
        return compile(constraint, vocabulary, limits=limits)

    monkeypatch.setattr(enforcer, "compile", recording)
    monkeypatch.setattr("enforcer.generation.jobs.compile", recording)
    return seen
