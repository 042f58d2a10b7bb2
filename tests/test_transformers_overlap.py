"""The order of the processor's work on a device with streams, in real `generate` calls, with stand-ins on the CPU.

A copy to the host holds nonsense here until its event has been waited for, as it may on a device.
"""

import contextlib
import gc
import re
import weakref

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from transformers import StoppingCriteriaList

import enforcer
from enforcer import Regex
from enforcer_torch import _apply, _plain, _transfers
from enforcer_transformers import ConstraintProcessor
from test_transformers_processor import CODE, MODES, PROMPTS, RECORD, run, tiny_model

UPLOAD = ["pin", "upload on side", "main waits for side", "keep for main"]


class Stream:
    def __init__(self, device, name):
        self.device, self.name = device, name

    def wait_stream(self, other):
        self.device.log.append(f"{self.name} waits for {other.name}")

    def record_event(self):
        self.device.log.append(f"event on {self.name}")
        return Event(self.device)


class Event:
    def __init__(self, device):
        self.log, self.copies, device.copies = device.log, device.copies, []

    def synchronize(self):
        self.log.append("wait for event")
        for target, content in self.copies:
            target.copy_(content)


class Device(TorchFunctionMode):
    """Stands for `torch.cuda`, and records the copies that would cross to it or back."""

    def __init__(self):
        super().__init__()
        self.log, self.copies, self.current, self.pinned = [], [], Stream(self, "main"), None

    def Stream(self, device):
        return Stream(self, "side")

    def current_stream(self, device):
        return self.current

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.pin_memory:
            self.log.append("pin")
            self.pinned = args[0].clone()
            return self.pinned
        if function is torch.Tensor.cpu:
            self.log.append("wait for everything")
        elif function is torch.Tensor.to and args[0] is self.pinned:
            self.log.append(f"upload on {self.current.name}" if kwargs.get("non_blocking") else "wait for everything")
        elif function is torch.Tensor.to and args[1:] == ("cpu",) and kwargs.get("non_blocking"):
            self.log.append(f"download on {self.current.name}")
            self.copies.append((torch.full_like(args[0], -7), args[0].clone()))
            return self.copies[-1][0]
        return function(*args, **kwargs)


@pytest.fixture
def on_device(monkeypatch):
    @contextlib.contextmanager
    def enter(model=None):
        device, fill_masks = Device(), enforcer.fill_masks
        with monkeypatch.context() as patch, contextlib.ExitStack() as stack:
            patch.setattr(_transfers, "streams_of", lambda _: device)
            patch.setattr("enforcer_torch.streams_of", lambda _: device)
            patch.setattr(_apply, "_cpu", _plain)
            patch.setattr(torch.Tensor, "record_stream", lambda _, stream: device.log.append(f"keep for {stream.name}"))
            patch.setattr(
                "enforcer.engine.matching.batches.fill_masks",
                lambda *args: (device.log.append("masks"), fill_masks(*args)),
            )
            if model is not None:
                stack.enter_context(model.register_forward_pre_hook(lambda *_: device.log.append("forward")))
            stack.callback(_transfers._side_stream.cache_clear)
            yield stack.enter_context(device).log

    return enter


@pytest.fixture
def tokenizer(smol_tokenizer):
    return smol_tokenizer


@pytest.fixture
def model(tokenizer):
    return tiny_model(tokenizer)


@pytest.mark.parametrize("mode", ["greedy", "sampling", "several samples"])
@pytest.mark.parametrize("grad_mode", [torch.no_grad, torch.inference_mode])
def test_nothing_waits_for_the_forward_pass(on_device, model, tokenizer, mode, grad_mode):
    processor = ConstraintProcessor(Regex("[0-9]{3}"), tokenizer)
    with on_device(model) as log, grad_mode():
        texts = run(model, tokenizer, processor, PROMPTS, **MODES[mode])
    assert all(re.fullmatch("[0-9]{3}", text) for text in texts)
    send = ["download on main", "event on main"]
    first, later = ["forward", "masks", *UPLOAD, *send], ["forward", "wait for event", "masks", *UPLOAD, *send]
    assert log == first + 3 * later


@pytest.mark.parametrize("mode", [*MODES, "assistant", "prompt lookup"])
def test_outputs_are_those_of_the_cpu_and_the_processor_can_be_reused(on_device, model, tokenizer, mode):
    drafting = {
        "assistant": {"assistant_model": tiny_model(tokenizer, seed=1)},
        "prompt lookup": {"prompt_lookup_num_tokens": 3},
    }
    processor, options = ConstraintProcessor(RECORD, tokenizer, max_new_tokens=30), {**MODES, **drafting}[mode]

    def outputs():
        torch.manual_seed(0)
        calls = [PROMPTS[:1], PROMPTS[1:2] if mode in drafting else PROMPTS]
        return [run(model, tokenizer, processor, prompts, **options) for prompts in calls]

    expected = outputs()
    with on_device() as log:
        assert outputs() == expected
    assert ("download on main" in log) == (mode not in drafting and "num_beams" not in options)


@pytest.mark.parametrize("in_place", [False, True])
def test_ids_that_changed_after_they_were_sent_are_read_again(on_device, model, tokenizer, in_place):
    processor, (seven,) = ConstraintProcessor(Regex("1a|7b"), tokenizer), tokenizer.encode("7")

    def rewriting(input_ids, scores):
        input_ids = input_ids if in_place else input_ids.clone()
        input_ids[:, 1:2] = seven
        return processor(input_ids, scores)

    with on_device():
        (text,) = run(model, tokenizer, rewriting, suppress_tokens=[seven])
    assert text == ("7b" if in_place else "1b")


def test_a_lifted_ban_is_still_an_error(on_device, model, tokenizer):
    processors = [ConstraintProcessor(RECORD, tokenizer), lambda ids, scores: torch.rand_like(scores)]
    with on_device(), pytest.raises(RuntimeError, match="put ConstraintProcessor last"):
        run(model, tokenizer, None, logits_processor=processors)


def test_the_callers_criteria_are_untouched_and_no_ids_are_kept(on_device, model, tokenizer):
    seen, processor = [], ConstraintProcessor(Regex(CODE), tokenizer)

    def watch(input_ids, scores, **_):
        seen.append(weakref.ref(input_ids))
        return False

    criteria = StoppingCriteriaList([watch])
    with on_device():
        assert re.fullmatch(CODE, *run(model, tokenizer, processor, stopping_criteria=criteria))
    gc.collect()
    assert criteria == [watch]
    assert seen and not any(ids() is not None for ids in seen)


def test_masking_in_place_waits_for_nothing_and_an_upload_outlives_its_array(on_device):
    masks, logits = np.array([[0b101]], np.int32), torch.ones(2, 3)
    with on_device() as log:
        _apply.apply_in_place(logits, masks, [1])
        assert log == 2 * UPLOAD
        copy = _transfers.upload(masks, logits.device)
    masks[:] = 0
    assert (logits.tolist(), copy.tolist()) == ([[1, 1, 1], [1, -torch.inf, 1]], [[0b101]])
