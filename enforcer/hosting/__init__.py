"""What every host needs around the engine. It imports no host."""

from enforcer.hosting.answer import Answer
from enforcer.hosting.batch import Batch
from enforcer.hosting.drafter import Drafter
from enforcer.hosting.fields import read_constraint
from enforcer.hosting.follower import Follower
from enforcer.hosting.prompts import described
from enforcer.hosting.rows import fill_masks
from enforcer.hosting.styles import in_model_style
from enforcer.hosting.witness import Witness
from enforcer.tools.chat_templates import render_chat
from enforcer.tools.history import show_calls

__all__ = [
    "Answer",
    "Batch",
    "Drafter",
    "Follower",
    "Witness",
    "described",
    "fill_masks",
    "in_model_style",
    "read_constraint",
    "render_chat",
    "show_calls",
]
