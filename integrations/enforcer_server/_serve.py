"""Loads a model and listens."""

import math
import os
import socket

import enforcer
import enforcer_models
from enforcer.generation import ReasoningStyle
from enforcer_server._app import create_app
from enforcer_server._loopback import is_loopback
from enforcer_server._planning import Planner
from enforcer_server._shutdown import GracefulServer


def serve(
    model: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    device: str | None = None,
    api_key: str | None = None,
    reasoning: ReasoningStyle = None,
    tool_style: str | enforcer.ToolStyle | None = None,
    max_context: int = 4096,
    max_queue: int = 64,
    max_body_bytes: int | None = None,
    max_images: int = 16,
    limits: enforcer.Limits | None = None,
    describe: bool = False,
    draft: bool | None = None,
    search: bool | None = None,
    end_loops: bool = False,
    served_model_name: str | None = None,
    grace_period: float = 5,
    seed: int | None = None,
) -> None:
    """Serve one model until the process is interrupted.

    Args:
        model: The path of a `.gguf` file, for llama.cpp; or else a name or folder, for transformers.
        host: The address to listen on.
        port: The port, or 0 for any that is free.
        device: A torch device. For llama.cpp, any but "cpu" puts every layer on the build's GPU. None is the CPU.
        api_key: If given, every route but `/health` needs it as a bearer token. Without one, a server on loopback
            refuses a request whose `Host` or `Origin` is not this machine.
        reasoning: How the model marks its reasoning: "think", "gemma4", or an opening and a closing marker. By
            default they are learned from the chat template. False keeps the model from reasoning.
        tool_style: How the model writes tool calls, as for `enforcer.ToolCalls`. By default it is learned from the chat
            template. If that shows none, each prompt with tools asks for "hermes".
        max_context: The most tokens of a prompt and its reply together, unless the model's own limit is lower.
        max_queue: The most requests in hand at once, the running one included. More get a 429.
        max_body_bytes: A larger request gets a 413. By default 1 MiB, or 16 MiB for a model that reads images.
        max_images: The most images in one request.
        limits: On the memory and work of each request's constraint.
        describe: Put a description of each request's format in its prompt.
        draft: Guess each reply's next tokens and have the model check them in one pass. Replies are the same, rounding
            aside. By default, wherever that can work and pays.
        search: Look for the likeliest valid value where a constraint overrules the model. By default, if it can work.
        end_loops: Close a string or an array that repeats itself.
        served_model_name: What requests and replies call the model, in place of `model`.
        grace_period: The seconds that requests have to finish once the server is told to stop. Then they get a 503.
        seed: For each request that has none of its own.

    Raises:
        ValueError: An option is wrong, or the model cannot be read, or cannot take back the tokens of a draft.
        OSError: The address is taken, or the model is not found.
    """
    sizes = {"max_context": max_context, "max_queue": max_queue, "max_body_bytes": max_body_bytes}
    for name, limit in (sizes | {"max_images": max_images}).items():
        if limit is not None and limit < 1:
            raise ValueError(f"{name} must be at least 1, not {limit}")
    if not 0 <= port <= 65535:
        raise ValueError(f"port must be from 0 to 65535, not {port}")
    if api_key == "":
        raise ValueError("api_key is empty: give a key, or None to ask for none")
    if served_model_name == "":
        raise ValueError("served_model_name is empty: give a name, or None for the model's own")
    if not 0 <= grace_period < math.inf:
        raise ValueError(f"grace_period must be a number of seconds from 0 up, not {grace_period}")
    # What can fail at once does so before the slow load.
    if not isinstance(limits, enforcer.Limits | None):
        raise TypeError(f"limits must be an enforcer.Limits, not {type(limits).__name__}")
    if tool_style is not None:
        enforcer.ToolCalls([{"name": "any"}], style=tool_style)
    if reasoning is not None and reasoning is not False:
        enforcer.Reasoning({}, style=reasoning)
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        # uvicorn leaves a socket that it is given as it is, and chunks must not wait to fill a packet.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loaded = enforcer_models.load(os.fspath(model), device=device, max_context=max_context)
        planner = Planner(
            model=loaded,
            draft=draft,
            search=search,
            reasoning=reasoning,
            tool_style=tool_style,
            limits=limits,
            end_loops=end_loops,
            describe=describe,
            name=served_model_name or os.fspath(model),
            seed=seed,
            max_images=max_images,
        )
        max_body_bytes = max_body_bytes or (1 << 20 if loaded.cannot_see else 16 << 20)
        names = {"localhost", host.lower()} if is_loopback(listener.getsockname()[0]) else None
        app = create_app(
            planner, api_key=api_key, max_queue=max_queue, max_body_bytes=max_body_bytes, local_names=names
        )
        server = GracefulServer(app, grace_period=grace_period)
        address = f"[{host}]" if ":" in host else host
        print(f"Serving {planner.name} at http://{address}:{listener.getsockname()[1]}/v1", flush=True)
        server.run([listener])
