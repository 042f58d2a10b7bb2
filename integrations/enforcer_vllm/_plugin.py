"""The entry point that vLLM calls in each of its processes."""

import os


def register() -> None:
    setting = os.environ.get("ENFORCER_VLLM", "")
    if setting in ("", "0"):
        return
    if setting != "1":
        raise ValueError(f"ENFORCER_VLLM must be 1 or 0, not {setting!r}")
    from _enforcer_shared.limits import limits_in_environment

    limits_in_environment()  # a bad value should stop start-up, not each request
    # vLLM logs and skips a plugin whose module fails to import, but an error in this call stops its start-up.
    try:
        from enforcer_vllm._seam import install

        install()
    except ImportError as error:
        raise RuntimeError(
            f"byte-enforcer cannot serve structured outputs on this vLLM: {error}. "
            "It is tested with vLLM 0.32 and 0.35. Unset ENFORCER_VLLM to start without it."
        ) from error
