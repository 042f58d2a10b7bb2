"""JSON Pointers, as RFC 6901 writes them."""


def pointer_to(parent: str, *keys: str | int) -> str:
    """The pointer that leads from another through some keys or indices."""
    return parent + "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def keys_in(pointer: str) -> list[str]:
    """The keys that a pointer leads through."""
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]
