"""Writes chats as a tokenizer of mistral-common does, which has code where others have a template."""

from typing import Any

from enforcer.engine.vocabulary.contents import TokenizerContents


class MistralChats:
    """Renders messages, with special tokens as their names. It can be pickled."""

    def __init__(self, instruct_tokenizer: Any, contents: TokenizerContents) -> None:
        self._instruct_tokenizer, self._tokens = instruct_tokenizer, contents.tokens
        self._names = {token_id: name.encode() for name, token_id in contents.special_tokens.items()}

    def __call__(self, messages: list[dict[str, Any]]) -> str:
        from mistral_common.protocol.instruct.request import ChatCompletionRequest, InstructRequest

        # This skips its validator, which in serving refuses a chat that ends with the assistant's turn.
        builder = getattr(self._instruct_tokenizer.tokenizer, "model_settings_builder", None)
        try:
            chat = ChatCompletionRequest.from_openai(messages)
            settings = {"settings": builder.build_settings(chat)} if builder else {}
            request: Any = InstructRequest(messages=chat.messages, **settings)
            token_ids = self._instruct_tokenizer.encode_instruct(request).tokens
        except Exception as error:  # it raises its own exceptions, pydantic's, and failed assertions
            raise ValueError(f"{type(error).__name__}: {error}") from error
        return b"".join(self._tokens[token_id] or self._names[token_id] for token_id in token_ids).decode()
