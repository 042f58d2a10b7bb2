"""Loads a model by its name, for the command line and the server. It imports only the host that runs it."""

from enforcer.generation import Model

__all__ = ["extra_for", "load"]


def extra_for(name: str) -> str:
    """The extra of this package that installs a model's host."""
    return "llama-cpp" if name.lower().endswith(".gguf") else "transformers"


def load(name: str, *, device: str | None, max_context: int, temperature: float = 0, seed: int | None = None) -> Model:
    """Load a `.gguf` file for llama.cpp, or else a name or folder for transformers."""
    if extra_for(name) == "llama-cpp":
        from enforcer_llama_cpp import load as load_in_host
    else:
        import torch  # noqa: F401 (without it, transformers fails with an error that names no package)

        from enforcer_transformers import load as load_in_host
    return load_in_host(name, device=device, max_context=max_context, temperature=temperature, seed=seed)
