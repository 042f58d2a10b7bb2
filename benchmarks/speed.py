"""Every figure of speed, in one table and one plot. Each is a ratio within this run, and lower is better.

A part is a module beside this one, whose docstring says what its figures mean. Each has a process of its own, and
finds no tables on disk from an earlier run.
"""

import importlib
import itertools
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import Figure, corpus_parser, in_new_process, llama3

PARTS = (
    "masks",
    "glrmask",
    "startup",
    "keywords",
    "batches",
    "vocabulary_size",
    "grammars",
    "tools",
    "interfaces",
    "features",
)


def measure(part: str, options: Namespace) -> list[Figure]:
    tokenizer = llama3()
    if part == "glrmask":
        return list(importlib.import_module("masks").beside_glrmask(tokenizer, options))
    return list(importlib.import_module(part).figures(tokenizer, options))


def table_lines(figures: list[Figure]) -> Iterator[str]:
    for group, rows in itertools.groupby(figures, lambda figure: figure.group):
        yield f"| **{group}** | | | | |"
        for row in rows:
            cells = f"{row.name:56} | {row.show(row.ours):>10} | {row.against:24} | {row.show(row.theirs):>10}"
            yield f"| {cells} | {show_ratio(row):>6} |"


def show_ratio(figure: Figure) -> str:
    ratio = figure.ours / figure.theirs
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:.2g}"


def plot(figures: list[Figure], path: Path) -> None:
    import matplotlib.figure

    groups = [(group, list(rows)) for group, rows in itertools.groupby(figures, lambda figure: figure.group)]
    image = matplotlib.figure.Figure(figsize=(10, 0.7 + 0.2 * len(figures) + 0.35 * len(groups)), layout="constrained")
    heights = [len(rows) for _, rows in groups]
    panels = image.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    ratios = [1, *(figure.ours / figure.theirs for figure in figures)]
    for axes, (group, rows) in zip(panels, groups, strict=True):
        bars = axes.barh(range(len(rows)), [row.ours / row.theirs - 1 for row in rows], left=1, height=0.7)
        axes.bar_label(bars, [show_ratio(row) for row in rows], padding=3, fontsize=8)
        axes.set_yticks(range(len(rows)), [f"{row.name} ÷ {row.against}" for row in rows], fontsize=8)
        axes.set(xscale="log", xlim=(min(ratios) / 3, max(ratios) * 3), ylim=(len(rows) - 0.5, -0.5))
        axes.set_title(group, loc="left", fontsize=9, fontweight="bold", pad=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.grid(axis="x", alpha=0.3)
    panels[-1].xaxis.set_major_formatter("{x:g}")
    panels[-1].set_xlabel("ratio within one run; lower is better")
    image.savefig(path, dpi=100)


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="these parts")
    parser.add_argument("--rounds", type=int, default=5, help="of each measurement that is repeated")
    parser.add_argument("--tools", type=int, default=400, help="in one structural tag")
    parser.add_argument("--baseline", type=Path, help="another checkout, whose very first run is compared with ours")
    parser.add_argument("--plot", type=Path, help="draw the ratios in this image")
    options = parser.parse_args()
    if min(options.rounds, options.tools) < 1:
        parser.error("--rounds and --tools must be at least 1")
    if options.baseline and not (options.baseline / "enforcer" / "__init__.py").exists():
        parser.error(f"{options.baseline} is not a checkout of byte-enforcer")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    print("| figure | ours | against | its figure | ratio |\n|---|--:|---|--:|--:|", flush=True)
    figures: list[Figure] = []
    for part in options.only:
        found = in_new_process(measure, part, options)
        print(*table_lines(found), sep="\n", flush=True)
        figures += found
    if options.plot:
        plot(figures, options.plot)


if __name__ == "__main__":
    main()
