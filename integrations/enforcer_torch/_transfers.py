"""Copies between the host and a device for which the host does not wait.

A plain `.to(device)` or `.cpu()` returns only when the device has run all that is queued, which is a whole forward
pass. Devices without streams get those plain copies.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray


def streams_of(device: torch.device) -> Any:
    """The torch module that has this device's streams and events, or None."""
    return torch.get_device_module(device) if device.type in ("cuda", "xpu") else None


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """The array on the device, for work that is queued after this call. The caller may overwrite it at once."""
    source, streams = torch.from_numpy(array), streams_of(device)
    if streams is None:
        return source.to(device)
    # torch does not reuse this pinned memory until the copy is done.
    pinned, main, side = source.pin_memory(), streams.current_stream(device), _side_stream(device)
    with streams.stream(side):
        copy = pinned.to(device, non_blocking=True)
    main.wait_stream(side)
    copy.record_stream(main)  # or the next upload could be given its memory while a kernel has yet to read it
    return copy


def start_download(tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Queue a copy from a device with streams. The result waits for that copy, and not for work queued later."""
    copy = tensor.to("cpu", non_blocking=True)
    copied = streams_of(tensor.device).current_stream(tensor.device).record_event()

    def finish() -> torch.Tensor:
        copied.synchronize()
        return copy

    return finish


@functools.cache
def _side_stream(device: torch.device) -> Any:
    """Make a stream for copies, which on the model's own would wait for the forward pass to end."""
    return streams_of(device).Stream(device)
