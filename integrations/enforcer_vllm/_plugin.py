"""The entry point that vLLM calls in each of its processes."""

import os


def register() -> None:
    # Not `is_switched_on`: that imports the engine, which a vLLM that has us off should never load.
    setting = os.environ.get("ENFORCER_VLLM", "")
    if setting in ("", "0"):
        return
    if setting != "1":
        raise ValueError(f"ENFORCER_VLLM must be 1 or 0, not {setting!r}")
    from vllm import envs

    if getattr(envs, "VLLM_USE_RUST_FRONTEND", False):
        raise RuntimeError(
            "byte-enforcer admits requests in vLLM's Python front end, which the Rust front end replaces. "
            "Unset VLLM_USE_RUST_FRONTEND, or unset ENFORCER_VLLM to start without byte-enforcer."
        )
    # vLLM logs and skips a plugin whose module fails to import, but an error in this call stops its start-up.
    try:
        from enforcer_vllm._seam import install

        install()
    except ImportError as error:
        raise RuntimeError(
            f"byte-enforcer cannot serve structured outputs on this vLLM: {error}. "
            "It is tested with vLLM 0.32 and 0.36. Unset ENFORCER_VLLM to start without it."
        ) from error
