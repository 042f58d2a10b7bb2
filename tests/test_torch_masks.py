"""Every way of applying masks gives the same scores as a reference written bit by bit."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import enforcer_torch
from enforcer_torch import _apply, _plain, apply_masks
from enforcer_torch._apply import apply_in_place
from enforcer_torch._triton import Launcher
from enforcer_torch._values import BITS, LAST_RESORT

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PATHS = ["cpu", "plain", pytest.param("cuda", marks=needs_cuda), *(["interpreted"] if INTERPRETING else [])]


@pytest.fixture(params=PATHS)
def device(request, monkeypatch):
    """The device for the logits, with `apply_masks` routed to the path under test."""
    if request.param == "plain":
        monkeypatch.setattr(_apply, "_cpu", _plain)
    elif request.param == "interpreted":
        from enforcer_torch import _cuda

        monkeypatch.setattr(_apply, "_cpu", _cuda)
    yield "cuda" if request.param == "cuda" else "cpu"
    assert not _apply._TRITON.failures


def random_masks(rows, words):
    """Words that are empty, full and mixed, as in real masks."""
    rng = np.random.default_rng(words)
    mixed = rng.integers(-(2**31), 2**31, (rows, words))
    return np.choose(rng.integers(0, 3, (rows, words)), [0, -1, mixed]).astype(np.int32)


def reference(logits, masks):
    allowed = [
        [token // 32 < len(mask) and bool(mask[token // 32] >> token % 32 & 1) for token in range(logits.shape[1])]
        for mask in masks.tolist()
    ]
    return torch.where(torch.tensor(allowed, device=logits.device), logits, -torch.inf)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("width", "words"), [(1, 1), (32, 1), (33, 2), (100, 2), (100, 9), (9001, 282)])
def test_scores_match_the_reference_and_the_input_is_untouched(device, dtype, width, words):
    logits = torch.randn(3, width, dtype=dtype, device=device)
    masks, before = random_masks(3, words), logits.clone()
    result = apply_masks(logits, masks)
    assert (result.dtype, result.device) == (dtype, logits.device)
    assert torch.equal(result, reference(before, masks))
    assert torch.equal(logits, before)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_strided_logits_and_masks(device, dtype):
    block = torch.randn(4, 4, 200, dtype=dtype, device=device)
    masks = random_masks(4, 14)[:, ::2]
    for logits in (block[:, -1], block[0, :, ::2], block[0].T.contiguous().T, block[0, :1].expand(4, -1)):
        assert torch.equal(apply_masks(logits, masks), reference(logits, masks))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_mask_wins_only_where_every_allowed_token_was_banned(device, dtype):
    masks = np.zeros((3, 282), dtype=np.int32)
    masks[:, 0], masks[:, 281] = 1 << 3, 1 << 8
    logits = torch.zeros(3, 9001, dtype=dtype, device=device)
    logits[0, [3, 9000]] = -torch.inf
    logits[1, [3, 9000]] = torch.finfo(dtype).min
    logits[2, 3] = -torch.inf
    expected = torch.full_like(logits, -torch.inf)
    expected[:2, [3, 9000]] = LAST_RESORT
    expected[2, 9000] = 0
    result = apply_masks(logits, masks)
    assert torch.equal(result, expected)
    assert not result.softmax(dim=-1).isnan().any()
    assert torch.equal(apply_in_place(logits, masks, [2, 0, 1]), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "part", [np.s_[:], np.s_[1:, 3:4500], np.s_[::2, :33], np.s_[:, :64], np.s_[:, ::2]], ids=range(5)
)
def test_masking_in_place_changes_only_the_rows_that_are_named(device, dtype, part):
    block, masks, rows = torch.randn(7, 4601, dtype=dtype, device=device), random_masks(3, 140), [3, 0, 2]
    masks[:, 0] |= 1
    expected = block.clone()
    expected[part][rows] = reference(block[part][rows], masks)
    apply_in_place(block[part], masks, rows)
    assert torch.equal(block, expected)


@pytest.mark.parametrize("row", [-1, 2])
def test_a_row_outside_the_logits_is_refused(row):
    with pytest.raises(IndexError, match="from 0 to 1"):
        apply_in_place(torch.ones(2, 3), np.ones((1, 1), np.int32), [row])


def test_banned_tokens_lose_even_nan_and_infinity(device):
    logits = torch.tensor([[torch.nan, torch.inf, 1.0]], device=device)
    assert apply_masks(logits, np.array([[0b100]], dtype=np.int32)).tolist() == [[-torch.inf, -torch.inf, 1.0]]


def test_float64_an_empty_batch_and_gradients():
    masks = np.array([[0b101]], dtype=np.int32)
    assert apply_masks(torch.ones(1, 3, dtype=torch.float64), masks).tolist() == [[1.0, -torch.inf, 1.0]]
    assert apply_masks(torch.ones(0, 3), masks[:0]).shape == (0, 3)
    logits = torch.zeros(1, 3, requires_grad=True)
    apply_masks(logits, masks).logsumexp(dim=1).backward()
    assert logits.grad.tolist() == [[0.5, 0.0, 0.5]]


def test_other_devices_never_read_the_logits_back():
    # A meta tensor has no data, so any copy to the host, or any branch on its values, raises.
    result = apply_masks(torch.empty(2, 100, device="meta"), random_masks(2, 4))
    assert (result.device.type, result.shape) == ("meta", (2, 100))


@pytest.mark.parametrize(
    ("logits", "masks", "error", "message"),
    [
        (torch.ones(3), np.ones((1, 1), np.int32), ValueError, "rows, tokens"),
        (torch.ones(1, 3, dtype=torch.int64), np.ones((1, 1), np.int32), ValueError, "floats"),
        (torch.ones(1, 3), np.ones((1, 1), np.int64), TypeError, "int32, not int64"),
        (torch.ones(1, 3), [[1]], TypeError, "not list"),
        (torch.ones(2, 3), np.ones((1, 1), np.int32), ValueError, r"\(2, words\)"),
    ],
)
def test_bad_arguments_are_named(logits, masks, error, message):
    with pytest.raises(error, match=message):
        apply_masks(logits, masks)


@pytest.fixture
def as_if_on_cuda(monkeypatch):
    """Routes CPU logits to whatever module is given to stand for the Triton kernels."""

    def route(kernels):
        monkeypatch.setattr(_apply, "_TRITON", Launcher())
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        monkeypatch.delattr(enforcer_torch, "_cuda", raising=False)
        monkeypatch.setitem(sys.modules, "enforcer_torch._cuda", kernels)

    return route


def test_without_triton_the_plain_path_takes_over_with_one_warning(as_if_on_cuda):
    as_if_on_cuda(None)
    logits, masks = torch.randn(2, 64), random_masks(2, 2)
    with pytest.warns(RuntimeWarning, match="Triton kernel cannot run.*from now on") as caught:
        for _ in range(5):
            assert torch.equal(apply_masks(logits, masks), reference(logits, masks))
    assert len(caught) == 1


@pytest.mark.parametrize("in_place", [False, True])
def test_each_failed_launch_is_reported_and_triton_is_tried_again(as_if_on_cuda, in_place):
    logits, masks, tried = torch.randn(2, 64), random_masks(2, 2), []

    def launch(*arguments):
        tried.append(call)
        if call < 10 or call == 12:
            raise RuntimeError("launch failed")
        return (_plain.apply_in_place if in_place else _plain.apply)(*arguments)

    as_if_on_cuda(SimpleNamespace(apply=launch, apply_in_place=launch))
    with pytest.warns(RuntimeWarning, match="launch failed.*tried again") as caught:
        for call in range(16):  # noqa: B007 (`launch` reads it)
            result = apply_in_place(logits.clone(), masks, [0, 1]) if in_place else apply_masks(logits, masks)
            assert torch.equal(result, reference(logits, masks))
    assert tried == [0, 2, 5, 10, 11, 12, 14, 15]
    assert len(caught) == 4


def test_running_out_of_memory_is_not_triton_failing(as_if_on_cuda):
    def launch(*arguments):
        raise torch.OutOfMemoryError

    as_if_on_cuda(SimpleNamespace(apply=launch))
    with pytest.raises(torch.OutOfMemoryError):
        apply_masks(torch.ones(1, 3), np.ones((1, 1), np.int32))
    assert not _apply._TRITON.failures


def test_triton_kernels_pass_under_the_interpreter():
    pytest.importorskip("triton")
    # Triton reads the variable on import, so it takes a new process.
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-k", "interpreted", "-p", "no:cacheprovider"]
    run = subprocess.run(command, env={**os.environ, "TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.skipif(INTERPRETING, reason="the interpreter replaces the compiler")
@pytest.mark.parametrize(("dtype", "pointer"), [(torch.float32, "*i32"), (torch.bfloat16, "*i16")], ids=str)
@pytest.mark.parametrize("in_place", [False, True])
def test_triton_kernels_compile_for_a_gpu(dtype, pointer, in_place, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from enforcer_torch import _cuda

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")  # Triton warns when this is unset.
    types = {"logits": pointer, "out": pointer, "masks": "*i32", "alive": "*i32", "width": "i32", "words": "i32"}
    types |= {"stride": "i32", "rows": "*i64"} if in_place else {"stride": "i32"}
    constants = {**BITS[dtype]._asdict(), "rows": None, "block": _cuda._BLOCK, "max_blocks": 32}
    for kernel in (_cuda._mask_blocks, _cuda._revive_stuck_rows):
        signature = {name: types.get(name, "constexpr") for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, {n: constants[n] for n in signature if n not in types})
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
