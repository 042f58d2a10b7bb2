"""A decoding loop for `generate`'s `custom_generate` hook that checks a draft in each forward pass.

Each token is picked as the plain loop picks it, with the same processors and one random draw. A draft only saves the
passes for as long as it agrees.
"""

from typing import Any

import torch
from transformers import StopStringCriteria
from transformers.generation.utils import GenerateDecoderOnlyOutput

from _enforcer_shared.cached_model import CachedModel
from enforcer.hosting import Drafter, Follower
from enforcer_transformers._call import setting_of

# Each needs a loop or a cache of its own, or what a pass over several tokens does not give.
_EXCLUDED = (
    *(
        "assistant_model",
        "assistant_early_exit",
        "prompt_lookup_num_tokens",
        "use_mtp",
        "custom_generate",
        "synced_gpus",
    ),
    *("penalty_alpha", "dola_layers", "force_words_ids", "constraints", "token_healing", "prefill_chunk_size"),
    *("cache", "past_key_values", "cache_implementation", "output_attentions", "output_hidden_states"),
)
_OWN_INPUTS = {
    "attention_mask",
    "position_ids",
    "cache_position",
    "logits_to_keep",
    "use_cache",
    "cache",
    "past_key_values",
}


def with_drafts(model: Any, follower: Follower, options: dict[str, Any]) -> dict[str, Any]:
    """`model.generate`'s options, changed so that it drafts. Raises ValueError for a combination that cannot."""

    def setting(name: str) -> Any:
        # A model's own kind of cache is only a default.
        return options.get(name) if name == "cache_implementation" else setting_of(model, options, name)

    if model.config.is_encoder_decoder:
        raise ValueError(f"draft=True needs a decoder-only model, which {type(model).__name__} is not")
    refused = [name for name in _EXCLUDED if setting(name) is not None and setting(name) is not False]
    refused += ["num_beams > 1"] * ((setting("num_beams") or 1) > 1) + ["use_cache=False"] * (
        options.get("use_cache") is False
    )
    if refused:
        raise ValueError(f"draft=True cannot be combined with {refused[0]}")
    options = {**options, "custom_generate": _Loop(CachedModel(model, drafts=True), follower, options.get("streamer"))}
    if stops := setting("stop_strings"):  # `generate` drops the tokenizer that they need when it has a custom loop
        criteria = [*(options.get("stopping_criteria") or ()), StopStringCriteria(options["tokenizer"], stops)]
        options.update(stop_strings=None, stopping_criteria=criteria)
    return options


class _Loop:
    def __init__(self, model: CachedModel, follower: Follower, streamer: Any) -> None:
        self._model, self._follower, self._streamer = model, follower, streamer

    def __call__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> Any:
        if others := [name for name, value in model_kwargs.items() if name not in _OWN_INPUTS and value is not None]:
            raise ValueError(f"draft=True cannot be combined with {others[0]}")
        config, unread = generation_config, input_ids[0].tolist()
        drafter, output = Drafter(self._follower.vocabulary, unread, self._follower), list[int]()
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or config.max_length
        all_scores: Any = () if config.return_dict_in_generate and config.output_scores else None
        all_logits: Any = () if config.return_dict_in_generate and config.output_logits else None
        is_done = False
        while not is_done:
            draft = drafter.propose(output)[: max(positions - input_ids.shape[1], 0)]
            rows, length = self._model.run(unread + draft, len(draft) + 1), len(output)
            for row, drafted in zip(rows, [*draft, None], strict=True):
                logits = row[None].to(input_ids.device, torch.float32, copy=True)
                scores = logits_processor(input_ids, logits)
                token = torch.multinomial(scores.softmax(-1), 1)[0] if config.do_sample else scores.argmax(-1)
                input_ids = torch.cat([input_ids, token[:, None]], dim=-1)
                output.append(int(token))
                all_scores, all_logits = _plus(all_scores, scores), _plus(all_logits, logits)
                if self._streamer is not None:
                    self._streamer.put(token.cpu())
                if (is_done := bool(stopping_criteria(input_ids, all_scores))) or output[-1] != drafted:
                    break
            self._model.drop(len(rows) - (len(output) - length))
            unread = output[-1:]
        if self._streamer is not None:
            self._streamer.end()
        if not config.return_dict_in_generate:
            return input_ids
        sequences: Any = input_ids
        return GenerateDecoderOnlyOutput(sequences=sequences, scores=all_scores, logits=all_logits)


def _plus(kept: tuple[torch.Tensor, ...] | None, row: torch.Tensor) -> tuple[torch.Tensor, ...] | None:
    return None if kept is None else (*kept, row)
