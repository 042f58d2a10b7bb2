"""Our own generation loop, written once above a small contract for models. It imports no host."""

from enforcer.generation.answers import generate, overridden, reported, stream
from enforcer.generation.assistant import Assistant
from enforcer.generation.classifier import Chances, Classifier, classify
from enforcer.generation.images import Image, Images, image_part, images_of, is_image
from enforcer.generation.jobs import Job, Options
from enforcer.generation.label_prompt import Labels, answers_of
from enforcer.generation.loop import check_drafts, write
from enforcer.generation.model import Message, Model, Node, Prompt, Read, TokenizerModel, shared_length
from enforcer.generation.output import Output
from enforcer.generation.prompts import Chat, chat_text, checked, is_one, room_after, text_prompt
from enforcer.generation.reasoning import ReasoningStyle, markers_of
from enforcer.generation.sampling import Sampler, Sampling
from enforcer.generation.search import Effort
from enforcer.generation.searcher import Searcher, check_search

__all__ = [
    "Assistant",
    "Chances",
    "Chat",
    "Classifier",
    "Effort",
    "Image",
    "Images",
    "Job",
    "Labels",
    "Message",
    "Model",
    "Node",
    "Options",
    "Output",
    "Prompt",
    "Read",
    "ReasoningStyle",
    "Sampler",
    "Sampling",
    "Searcher",
    "TokenizerModel",
    "answers_of",
    "chat_text",
    "check_drafts",
    "check_search",
    "checked",
    "classify",
    "generate",
    "image_part",
    "images_of",
    "is_image",
    "is_one",
    "markers_of",
    "overridden",
    "reported",
    "room_after",
    "shared_length",
    "stream",
    "text_prompt",
    "write",
]
