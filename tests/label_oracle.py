"""`classify`'s result worked out the plain way, from a function that gives the logits of a whole sequence."""

import numpy as np

# Some open others, two deep, and some part only after a shared opening.
LABELS = ["card", "card lost", "card lost abroad", "card fee", "cash", "top up", "top off", "é"]
CONTENT_FREE = ["", "N/A", "[MASK]", "...", "Hello, I have a question.", "Here is what I think about it."]


def request(text, question="What is this text about?"):
    return f"Text: {text}\n\n{question} Answer in a few words."


def plain_chances(logits_of, encode, text, labels=LABELS, frame="{}\nAnswer:"):
    def scores(text):
        prompt = frame.format(request(text))
        start, opens = len(encode(prompt)), {}
        for label in labels:
            ids = encode(f"{prompt} {label}")
            logits = np.asarray(logits_of(ids), np.float64)[start - 1 : -1]
            steps = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
            opens[tuple(ids)] = steps[range(len(steps)), ids[start:]].prod()
        alone = {}
        for ids in sorted(opens, key=len, reverse=True):
            alone[ids] = opens[ids] - sum(chance for other, chance in alone.items() if other[: len(ids)] == ids)
        return np.log([alone[ids] for ids in opens])

    odds = np.exp(scores(text) - np.mean([scores(each) for each in CONTENT_FREE], axis=0))
    return dict(zip(labels, odds / odds.sum(), strict=True))
