"""Where the constraint overruled the model."""

import enforcer
from enforcer.hosting import Follower
from enforcer_cli._model import Trace
from enforcer_cli._table import table


def describe(trace: Trace, constraint: enforcer.Constraint, limits: enforcer.Limits) -> str:
    """A row for each token. Sampling also passes over the model's favourite, so only a banned one is shown."""
    vocabulary = trace.vocabulary
    names = {token: name for name, token in vocabulary.special_tokens.items()}

    def cells(token: int, probability: float) -> list[str]:
        data = vocabulary.token_bytes(token)
        text = names.get(token, f"<{token}>") if data is None else f"'{data.decode(errors='backslashreplace')}'"
        return [text, f"{probability:.3f}"]

    follower = Follower(enforcer.compile(constraint, vocabulary, limits=limits), max_tokens=trace.max_tokens)
    rows, overruled = [], 0
    for index, step in enumerate(trace.steps):
        is_overruled = not follower.count_allowed([step.leader])
        wanted = cells(step.leader, step.leader_probability) if is_overruled else ["", ""]
        rows.append([str(index), *cells(step.token, step.probability), *wanted])
        overruled += is_overruled
        follower.follow([step.token])
    summary = f"The constraint overruled the model at {overruled} of {len(rows)} tokens."
    return table(("step", "token", "p", "overruled", "p"), rows) + "\n" + summary
