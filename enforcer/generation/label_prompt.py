"""What a model is asked when it classifies a text, and the tokens of each answer that it could give."""

from collections import Counter
from collections.abc import Iterable, Mapping

from enforcer.generation.images import images_of, is_image, parts_of
from enforcer.generation.model import Message, Model, Node, Prompt, shared_length
from enforcer.generation.prompts import users_text

Labels = Iterable[str] | Mapping[str, str | None]

# The labels are not listed: a small model that is shown a list is right far less often.
_REQUEST = "Text: {text}\n\n{question} Answer in a few words."
_ANSWER = "Answer:"
_QUESTION = "What is this text about?"
_IMAGE_QUESTION = "What is this image about?"
_MARK = "\0"


def answers_of(labels: Labels) -> dict[str, str]:
    """List the words that are scored for each label."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list of strings, or a mapping from each to its description: {labels!r:.60}")
    pairs = list(labels.items()) if isinstance(labels, Mapping) else [(label, None) for label in labels]
    if not pairs:
        raise ValueError("there are no labels")
    for label, description in pairs:
        if not isinstance(label, str) or not isinstance(description, str | None):
            raise TypeError(f"a label and its description must be strings: {label!r:.60}, {description!r:.60}")
        if not label.strip():
            raise ValueError(f"the label {label!r} is blank")
    for label, count in Counter(label for label, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the label {label!r} is given {count} times")
    return {label: (description or "").strip() or label.strip() for label, description in pairs}


class LabelPrompt:
    """The prompt for any text, and in `labels` the tokens of each answer."""

    def __init__(self, model: Model, answers: Mapping[str, str], question: str | None, system: str | None) -> None:
        if not isinstance(question, str | None):
            raise TypeError(f"question must be a string, not {question!r:.60}")
        escaped = model.control_tokens.escaped
        self._model, self._question = model, (question or "").strip()
        # With the answer begun, and not the generation prompt, which may open a model's reasoning.
        turns = {"system": system, "user": _MARK, "assistant": _ANSWER}
        messages = [{"role": role, "content": escaped(text)} for role, text in turns.items() if text is not None]
        self._system = messages[:-2]
        chat = model.render(messages) if model.vocabulary.chat_template else None
        if chat is None and system is not None:
            raise ValueError("the model has no chat template, so it takes no system message")
        plain, opened = model.encode("a"), model.encode("a", add_special=True)
        self._start = opened[:1] if chat is None and opened[:1] != plain[:1] else []
        self._before, _, rest = (f"{_MARK}\n{_ANSWER}" if chat is None else chat).partition(_MARK)
        if _ANSWER not in rest:
            raise ValueError("the model's chat template does not show a user's message and the answer to it")
        self._after = rest[: rest.rindex(_ANSWER)] + _ANSWER

        # Each is tokenized in its place, as the model would write it.
        begun = model.encode(_ANSWER)
        whole = [model.tokenize(f"{_ANSWER} {escaped(words)}") for words in answers.values()]
        kept = min(shared_length(begun, tokens) for tokens in whole)
        self._merged = len(begun) - kept
        self.labels: list[Node] = [tuple(tokens[kept:]) for tokens in whole]
        owners: dict[Node, str] = {}
        for label, tokens in zip(answers, self.labels, strict=True):
            if not tokens:
                raise ValueError(f"the tokenizer cannot write the label {label!r}")
            if (other := owners.setdefault(tokens, label)) != label:
                raise ValueError(f"the labels {other!r} and {label!r} are the same to the model: describe them apart")

    def prompt(self, text: str | list[Message]) -> Prompt:
        """The prompt for a text or a checked chat, up to where the labels part from it."""
        if isinstance(text, str):
            found = self._model.prompt(self._before + self._model.control_tokens.escaped(self._ask(text)) + self._after)
        else:
            found = self._model.prompt(self._chat_text(text), images_of(text))
        return found._replace(tokens=self._start + found.tokens[: len(found.tokens) - self._merged])

    def _ask(self, text: str, *, has_images: bool = False) -> str:
        question = self._question or (_IMAGE_QUESTION if has_images else _QUESTION)
        request = _REQUEST.format(text=text.strip(), question=question)
        return request.partition("\n\n")[2] if has_images and not text.strip() else request

    def _chat_text(self, chat: list[Message]) -> str:
        """The last message is what is classified, and the others are its context."""
        *earlier, last = chat
        if last.get("role") != "user":
            raise ValueError("a chat to classify must end in a user's message")
        if not self._model.has_chat_template:
            raise ValueError("the model has no chat template, so it takes a text and not messages")
        images, request = (
            [*filter(is_image, parts_of(last))],
            self._ask(users_text([last]), has_images=bool(images_of(chat))),
        )
        last = {**last, "content": [*images, {"type": "text", "text": request}] if images else request}
        messages = self._model.control_tokens.escaped([*earlier, last, {"role": "assistant", "content": _ANSWER}])
        return self._model.render([*self._system, *messages]).rpartition(_ANSWER)[0] + _ANSWER
