"""Finds the images of a row, or of the one prompt."""

import argparse
from pathlib import Path
from typing import Any

from enforcer.generation import Image, image_part
from enforcer_cli._template import Template, fields_of


def add_image_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    meaning = "an image: a file, or {name} for the field that has each row's; repeat it for several"
    add("--image", action="append", metavar="FILE_OR_TEMPLATE", help=meaning)
    add("--no-image", action="store_true", help="give a vision model only text, though the rows have an `image`")


class RowImages:
    """The `--image` options. A path that comes from a file of rows starts from that file's folder."""

    def __init__(self, options: list[str] | None, rows: str | None) -> None:
        self._folder = Path(rows or "-").parent
        self._sources = [one if rows and fields_of(one) else Image(one) for one in options or ()]
        self.fields = [name for one in self._sources if isinstance(one, str) for name in fields_of(one)]

    def parts(self, row: Any) -> list[dict[str, Any]]:
        """The parts of a message for a row's images."""
        return [self._part(source, row) for source in self._sources]

    def _part(self, source: str | Image, row: Any) -> dict[str, Any]:
        if isinstance(source, Image):
            return image_part({"image": source})
        if not (path := Template(source, "--image").fill(row)):
            raise ValueError(f"it has no image: {source} is empty")
        return image_part({"image": path}, self._folder if source.startswith("{") else Path())

    def found(self, part: dict[str, Any]) -> dict[str, Any]:
        """Read the image of a part in a row's own messages."""
        return image_part(part, self._folder)
