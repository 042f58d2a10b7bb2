"""The entry point that vLLM calls in each of its processes."""

from _enforcer_shared.switches import is_switched_on

BUDGET_SETTING = "ENFORCER_VLLM_BUDGET"
LOOPS_SETTING = "ENFORCER_VLLM_END_LOOPS"


def register() -> None:
    if not is_switched_on("ENFORCER_VLLM"):
        return
    from vllm import envs

    from _enforcer_shared.limits import limits_in_environment

    # A bad value should stop start-up, not each request.
    limits_in_environment()
    is_switched_on(BUDGET_SETTING)
    is_switched_on(LOOPS_SETTING)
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
            "It is tested with vLLM 0.32 and 0.35. Unset ENFORCER_VLLM to start without it."
        ) from error
