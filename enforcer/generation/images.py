"""Images in chats. Nothing is fetched, and Pillow is imported only when there is one."""

import hashlib
import io
import os
import urllib.request
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")  # some others make Pillow run a program
_SOURCES = ("image", "path", "url", "image_url")


class Image:
    """A PIL image, a path, a data URL or a file's bytes. Two are equal if they have the same `digest` of their content.

    It is decoded whenever it is wanted, so that a long list of prompts holds no pixels.
    """

    def __init__(self, source: Any, folder: Path = Path()) -> None:
        if isinstance(source, str) and source.startswith("data:"):
            source = urllib.request.DataHandler().data_open(urllib.request.Request(source)).read()
        elif isinstance(source, str) and source.startswith(("http://", "https://")):
            raise ValueError(f"images are not fetched, so give the file of {source!r:.80}")
        elif not isinstance(source, str | os.PathLike | bytes) and not hasattr(source, "getbands"):
            raise ValueError(f"an image must be a PIL image, a path, a data URL or bytes, not {source!r:.60}")
        self._source = folder / source if isinstance(source, str | os.PathLike) else source
        self.name = repr(str(self._source)) if isinstance(self._source, Path) else "the image"
        self.digest = hashlib.sha256(self._content()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def _content(self) -> bytes:
        if isinstance(self._source, bytes):
            return self._source
        if not isinstance(self._source, Path):
            picture = _as_seen(self._source)
            return repr(picture.size).encode() + bytes(picture.tobytes())
        try:
            return self._source.read_bytes()
        except OSError as error:
            raise ValueError(f"cannot read the image {self.name}: {error.strerror}") from None

    def open(self) -> Any:
        """Decode it to a PIL image in RGB. Raises ValueError if that cannot be done."""
        import PIL.Image

        if not isinstance(self._source, Path | bytes):
            return _as_seen(self._source)
        if hashlib.sha256(content := self._content()).hexdigest() != self.digest:
            raise ValueError(f"{self.name} has changed since its prompt was made")
        PIL.Image.init()
        try:
            with PIL.Image.open(io.BytesIO(content), formats=[*filter(PIL.Image.OPEN.get, _FORMATS)]) as picture:
                if picture.width * picture.height > (most := PIL.Image.MAX_IMAGE_PIXELS or float("inf")):
                    raise ValueError(f"it has more than {most} pixels")
                if getattr(picture, "is_animated", False) and picture.format != "MPO":  # a photo and its preview
                    raise ValueError("it has several pages or frames, so give each as an image")
                return _as_seen(picture)
        except PIL.UnidentifiedImageError:
            raise ValueError(f"cannot read {self.name}: it is none of {', '.join(_FORMATS)}") from None
        except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
            raise ValueError(f"cannot read {self.name}: {error}") from None


def _as_seen(picture: Any) -> Any:
    """Copy it as a viewer shows it: upright, in 8-bit RGB, and on white where it is transparent."""
    import PIL.Image
    import PIL.ImageOps

    picture = PIL.ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I;16"):  # `convert` clips, and does not scale
        picture = picture.convert("I").point(lambda value: value / 257)
    if picture.has_transparency_data:
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


class Images(NamedTuple):
    """A prompt's images, and where they stand."""

    items: tuple[Image, ...]
    text: str  # the whole prompt, with a placeholder for each
    end: int  # how many tokens must be read together with them
    shift: int  # of each later token's position, where an image takes fewer positions than tokens


def is_image(part: object) -> bool:
    """Whether a part of a message's content is an image."""
    return isinstance(part, Mapping) and part.get("type") in ("image", "image_url", "input_image")


def image_part(part: Mapping[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """Put an image's part, in transformers' or OpenAI's form, as templates take it and with its `Image`."""
    source = next((part[key] for key in _SOURCES if part.get(key) is not None), None)
    source = source.get("url") if isinstance(source, Mapping) else source
    return {"type": "image", "image": source if isinstance(source, Image) else Image(source, folder)}


def parts_of(message: Mapping[str, Any]) -> list[Any]:
    """The content of a checked message, as parts."""
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else [*content]


def images_of(chat: Iterable[Mapping[str, Any]]) -> list[Image]:
    """The images of a checked chat, in order."""
    parts = (part for message in chat if isinstance(message.get("content"), list) for part in message["content"])
    return [part["image"] for part in parts if is_image(part) and isinstance(part.get("image"), Image)]
