"""A host's tokenizer, read once."""

import sys
from typing import Any

from lmformatenforcer import TokenEnforcerTokenizerData

import enforcer


class TokenizerData:
    """What `build_token_enforcer_tokenizer_data` returns. Its members are private."""

    def __init__(self, source: Any, size: int | None = None) -> None:
        if isinstance(source, TokenEnforcerTokenizerData):
            raise TypeError(
                "lm-format-enforcer's own tokenizer data holds decoded text, not bytes: "
                "pass the tokenizer, or import build_token_enforcer_tokenizer_data from enforcer_lmfe"
            )
        self._source, self._size = source, size
        self._vocabularies: dict[frozenset[int], enforcer.Vocabulary] = {}
        self._default = self._cut(self._read(None))
        self._vocabularies[frozenset(self._default.eos_token_ids)] = self._default

    def _vocabulary(self, end_tokens: tuple[int, ...] = ()) -> enforcer.Vocabulary:
        key = frozenset(end_tokens or self._default.eos_token_ids)
        if key not in self._vocabularies:
            self._vocabularies[key] = self._cut(self._read(end_tokens))
        return self._vocabularies[key]

    def _read(self, end_tokens: tuple[int, ...] | None) -> enforcer.Vocabulary:
        host = sys.modules.get("llama_cpp")  # Whoever has a Llama has imported it.
        if host is not None and isinstance(self._source, host.Llama):
            from enforcer_llama_cpp import read_vocabulary

            if self._size:
                raise ValueError("vocab_size is for transformers; a GGUF has one logit for each token")
            return read_vocabulary(self._source)
        return enforcer.Vocabulary.from_tokenizer(self._source, eos_token_ids=end_tokens)

    def _cut(self, whole: enforcer.Vocabulary) -> enforcer.Vocabulary:
        if not self._size or self._size >= len(whole):
            return whole
        return enforcer.Vocabulary(
            [whole.token_bytes(token) for token in range(self._size)],
            eos_token_ids=whole.eos_token_ids,
            dummy_prefix=whole.dummy_prefix,
        )


def as_tokenizer_data(source: Any) -> TokenizerData:
    return source if isinstance(source, TokenizerData) else TokenizerData(source)
