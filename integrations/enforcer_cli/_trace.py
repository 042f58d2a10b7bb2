"""Shows where the constraint overruled the model."""

import math

from enforcer.generation import Output
from enforcer_cli._table import table


def trace_of(output: Output) -> str:
    """Make a table of the tokens. Sampling also passes over the model's favourite, so only a banned one is shown."""
    vocabulary, steps = output.vocabulary, output.steps
    names = {token: name for name, token in vocabulary.special_tokens.items()}

    def cells(token: int, logprob: float) -> list[str]:
        data = vocabulary.token_bytes(token)
        text = names.get(token, f"<{token}>") if data is None else f"'{data.decode(errors='backslashreplace')}'"
        return [text, f"{math.exp(logprob):.3f}"]

    rows = [
        [str(index), *cells(step.token, step.logprob), *(cells(*step.likeliest[0]) if step.is_overruled else ["", ""])]
        for index, step in enumerate(steps)
    ]
    summary = f"The constraint overruled the model at {sum(step.is_overruled for step in steps)} of {len(rows)} tokens."
    return table(("step", "token", "p", "overruled", "p"), rows) + "\n" + summary
