"""Puts a chat's system and developer messages where its template shows them."""

import contextlib
from collections.abc import Callable

from enforcer.generation.images import images_of
from enforcer.generation.model import Message
from enforcer.hosting.history import joined

_ROLES = ("system", "developer")


def show_instructions(chat: list[Message], render: Callable[[list[Message]], str]) -> list[Message]:
    """The chat, changed as little as it takes for `render` to show each instruction. If nothing helps, as it is."""
    probe = _probe(chat)
    if not (marks := [message["content"] for message in probe if message["role"] in _ROLES]):
        return chat
    if images_of(message for message in chat[1:] if message.get("role") in _ROLES):
        return chat  # images must stay in their order
    for rewrite in (list[Message], _as_system, _merged, _from_user):
        with contextlib.suppress(Exception):  # a template is a program, and may refuse in any way
            text = render(rewrite(probe))
            if all(mark in text for mark in marks):
                return rewrite(chat)
    return chat


def _probe(chat: list[Message]) -> list[Message]:
    """A short chat that has instructions in the same kinds of place, each with a word of its own."""
    roles = [message.get("role") for message in chat]
    start = next((index for index, role in enumerate(roles) if role not in _ROLES), len(roles))
    opening = [*roles[:start][:1], *(role for role in _ROLES if role in roles[1:start])]
    later = [role for role in _ROLES if role in roles[start:]]
    turns = [*opening, "user", *(["assistant", *later, "user"] if later else [])]
    if next((role for role in reversed(roles) if role not in _ROLES), "user") != "user":
        turns.append("assistant")  # Mistral Nemo's template then drops the system message
    thought = {"assistant": {"reasoning_content": "Hmm."}}  # which some templates insist on
    return [{"role": role, "content": f"zqmark{at}z", **thought.get(str(role), {})} for at, role in enumerate(turns)]


def _as_system(chat: list[Message]) -> list[Message]:
    return [{**message, "role": "system"} if message.get("role") in _ROLES else message for message in chat]


def _merged(chat: list[Message]) -> list[Message]:
    """One system message comes first. A user's turns that only an instruction parted join, so that roles alternate."""
    instructions, turns, follows_instruction = [], list[Message](), False
    for message in chat:
        if message.get("role") in _ROLES:
            instructions.append(message.get("content"))
        elif follows_instruction and turns and turns[-1].get("role") == message.get("role") == "user":
            turns[-1] = {**turns[-1], "content": joined(turns[-1].get("content"), message.get("content"), by="\n\n")}
        else:
            turns.append(message)
        follows_instruction = message.get("role") in _ROLES
    return [{"role": "system", "content": joined(*instructions, by="\n\n")}, *turns]


def _from_user(chat: list[Message]) -> list[Message]:
    """For a template that has no system role."""
    system, *turns = _merged(chat)
    if not turns or turns[0].get("role") != "user":
        return [{**system, "role": "user"}, *turns]
    return [{**turns[0], "content": joined(system["content"], turns[0].get("content"), by="\n\n")}, *turns[1:]]
