"""One call to `model.generate`, from prompts' ids to their answers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import enforcer
from _enforcer_shared.streams import Watch
from enforcer.hosting import Answer, Follower
from enforcer_transformers._call import end_tokens, setting_of
from enforcer_transformers._drafts import with_drafts
from enforcer_transformers._prompts import padded
from enforcer_transformers._witnessing import WitnessedProcessor

_ASSISTED = ("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens", "use_mtp", "custom_generate")


@dataclasses.dataclass(frozen=True)
class Job:
    model: Any
    tokenizer: Any
    budget: int
    options: dict[str, Any]  # for `model.generate`
    limits: enforcer.Limits | None = None
    draft: bool = False
    end_loops: bool = False
    probabilities: bool = False
    watch: Watch | None = None

    def setting(self, name: str) -> Any:
        return setting_of(self.model, self.options, name)

    @property
    def is_assisted(self) -> bool:
        return any(self.setting(name) is not None and self.setting(name) is not False for name in _ASSISTED)

    @property
    def is_paged(self) -> bool:
        return self.options.get("cache_implementation") == "paged"

    @property
    def is_live(self) -> bool:
        """Whether every token that a processor sees stays in the output."""
        return (self.setting("num_beams") or 1) == 1 and not self.is_assisted and not self.is_paged

    def follower(self, constraint: enforcer.Constraint) -> Follower:
        """At the start of an output. It raises what `run` would raise for the constraint."""
        processor = self._processor([constraint])
        return processor._new_batch(processor._vocabulary, 1, self.budget).followers[0]

    def run(
        self, prompts: Sequence[list[int]], constraints: list[enforcer.Constraint]
    ) -> tuple[list[Answer[Any]], Any]:
        """With what `model.generate` returned. An answer holds its own error."""
        processor = self._processor(constraints)
        options = dict(self.options)
        if self.setting("stop_strings") or self.setting("token_healing") or "assistant_tokenizer" in options:
            options.setdefault("tokenizer", self.tokenizer)
        options["logits_processor"] = [*(options.get("logits_processor") or ()), processor]
        if self.probabilities and not processor.is_live:
            options.update(return_dict_in_generate=True, output_logits=True)
        if self.draft:
            options = with_drafts(self.model, self.follower(*constraints), options)
        filler = self.tokenizer.pad_token_id
        inputs = padded(self.model, prompts, processor._vocabulary.eos_token_ids[0] if filler is None else filler)
        output = self.model.generate(**inputs, max_new_tokens=self.budget, **options)
        return processor.reported(output), output

    def _processor(self, constraints: list[enforcer.Constraint]) -> WitnessedProcessor:
        return WitnessedProcessor(
            constraints,
            self.tokenizer,
            max_new_tokens=self.budget,
            # Naming the model's end tokens up front spares building a vocabulary with the tokenizer's as well.
            eos_token_ids=end_tokens(self.setting("eos_token_id")) or None,
            limits=self.limits,
            end_loops=self.end_loops,
            is_live=self.is_live,
            watch=self.watch,
            probabilities=self.probabilities,
        )
