"""What every host needs around the engine. It imports no host."""

from enforcer.constraints.calls.raw_inputs import RawInputCalls
from enforcer.constraints.compiler import compile_for_bytes
from enforcer.engine.kernels.scores import mask_scores
from enforcer.hosting.answer import Answer
from enforcer.hosting.background import Background
from enforcer.hosting.batch import Batch
from enforcer.hosting.call_stream import CallStream
from enforcer.hosting.drafter import Drafter
from enforcer.hosting.fields import read_constraint
from enforcer.hosting.follower import Follower
from enforcer.hosting.history import show_calls
from enforcer.hosting.logits import Logits
from enforcer.hosting.metrics import Metrics
from enforcer.hosting.prompts import described, in_model_style
from enforcer.hosting.rows import fill_masks
from enforcer.hosting.settings import is_switched_on, limits_in_environment, read_limit
from enforcer.hosting.steps import Report, Step, diagnostics, step_of
from enforcer.hosting.warm_up import fill_shared_tables
from enforcer.hosting.witness import Witness
from enforcer.languages.pointers import keys_in, pointer_to
from enforcer.languages.schema.read.wrappers import ARGUMENT_KEYS, is_function, unwrap_tool
from enforcer.languages.tools.chat_templates import render_chat

__all__ = [
    "ARGUMENT_KEYS",
    "Answer",
    "Background",
    "Batch",
    "CallStream",
    "Drafter",
    "Follower",
    "Logits",
    "Metrics",
    "RawInputCalls",
    "Report",
    "Step",
    "Witness",
    "compile_for_bytes",
    "described",
    "diagnostics",
    "fill_masks",
    "fill_shared_tables",
    "in_model_style",
    "is_function",
    "is_switched_on",
    "keys_in",
    "limits_in_environment",
    "mask_scores",
    "pointer_to",
    "read_constraint",
    "read_limit",
    "render_chat",
    "show_calls",
    "step_of",
    "unwrap_tool",
]
