"""Labels as a tree of tokens, so that a model reads an opening that several share only once."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from enforcer.generation.model import Node

Fork = tuple[Node, Sequence[float]]  # a node, and the log-probability of each of its `next_tokens`

# What is left of a label whose longer namesakes take, after rounding, all of its probability.
_LEAST_SHARE = 1e-7


class LabelTree:
    """The tokens of some labels. `next_tokens` has the nodes that a model must read."""

    def __init__(self, labels: Sequence[Node]) -> None:
        self.labels, self.depth = labels, max(map(len, labels))
        # Depth first, from the root. A leaf is not here: nothing that follows it is scored, so it is never read.
        self.next_tokens: dict[Node, list[int]] = {}
        for node in sorted({label[:end] for label in labels for end in range(1, len(label) + 1)}):
            self.next_tokens.setdefault(node[:-1], []).append(node[-1])
        self._longer: dict[Node, list[Node]] = {label: [] for label in labels}
        for label in labels:
            if shorter := [label[:end] for end in range(1, len(label)) if label[:end] in self._longer]:
                self._longer[shorter[-1]].append(label)

    def scores(self, forks: Iterable[Fork]) -> NDArray[np.float64]:
        """Give each label the log-probability that it is the longest with which the answer opens."""
        steps, reached = dict(forks), dict[Node, float]({(): 0.0})
        for node, tokens in self.next_tokens.items():
            for token, step in zip(tokens, steps[node], strict=True):
                reached[*node, token] = reached[node] + step
        taken = [sum(np.exp(reached[each] - reached[label]) for each in self._longer[label]) for label in self.labels]
        left = np.maximum(1 - np.array(taken), _LEAST_SHARE)
        return np.asarray([reached[label] for label in self.labels] + np.log(left), np.float64)
