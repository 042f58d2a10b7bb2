"""Our back end's name, and the environment variables that set the plugin's and the processor's options."""

from enforcer import Limits
from enforcer.hosting import is_switched_on, limits_in_environment

BACKEND = "enforcer"  # in a request's `_backend`, where vLLM names its own
BUDGET_SETTING = "ENFORCER_VLLM_BUDGET"
LOOPS_SETTING = "ENFORCER_VLLM_END_LOOPS"


def check_settings() -> Limits:
    """Read every setting, so that a bad value stops start-up and not each request. Return the limits."""
    is_switched_on(BUDGET_SETTING)
    is_switched_on(LOOPS_SETTING)
    return limits_in_environment()
