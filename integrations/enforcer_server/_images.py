"""Reads a request's images. Each is a data URL: nothing is fetched, and no file is read."""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from enforcer.generation import Image, Model
from enforcer_server._errors import ApiError
from enforcer_server._messages import ImagePart

_HEAD = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")  # those that OpenAI takes
_MOST_PIXELS = 64_000_000  # in one request, since a small file can hold a huge image
_MOST_STRETCH = 200  # a processor that scales the short side up would make a thinner one huge


def read_images(model: Model, parts: Sequence[ImagePart], most: int) -> list[Image]:
    """Check each image, and name the place of the first that is wrong. None is decoded until all sizes are known."""
    files, pixels = [], 0
    for number, part in enumerate(parts):
        with _blaming(part):
            if model.cannot_see:
                raise ValueError(f"this is an image, and {model.cannot_see}")
            if number == most:
                raise ValueError(f"the request has {len(parts)} images, and the limit is {most}")
            files.append(_file_in(part.url))
            if (pixels := pixels + _pixels_in(files[-1])) > _MOST_PIXELS:
                raise ValueError(f"the request's images are over the limit of {_MOST_PIXELS:,} pixels")
    images = [*map(Image, files)]
    for part, image in zip(parts, images, strict=True):
        with _blaming(part):
            image.open()
    return images


@contextmanager
def _blaming(part: ImagePart) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ApiError(f"{part.place}: {error}", param=part.place, code="invalid_image") from None


def _file_in(url: str) -> bytes:
    if not (head := _HEAD.match(url)):
        raise ValueError("this server fetches nothing, so give the image as a data URL: data:image/png;base64,...")
    try:
        return base64.b64decode("".join(url[head.end() :].split()), validate=True)
    except ValueError:
        raise ValueError("the data URL is not valid base64") from None


def _pixels_in(file: bytes) -> int:
    """Read only the header."""
    import PIL.Image  # a server of text does not need it

    try:
        with PIL.Image.open(io.BytesIO(file), formats=_FORMATS) as picture:
            width, height = picture.size
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        return _MOST_PIXELS + 1
    except (OSError, SyntaxError, ValueError):
        raise ValueError(f"the data is not an image in any of {', '.join(_FORMATS)}") from None
    if max(width, height) > _MOST_STRETCH * min(width, height):
        raise ValueError(
            f"the image is {width} by {height}, and one side may be at most {_MOST_STRETCH} times the other"
        )
    return width * height
