"""Replays labelled texts through byte-enforcer and a peer, each schema new to both, and compares their times.

  step     one mask and one token, over every text
  first    compiling and the first mask
  request  `first` and the steps of the first valid text

Times count only the cases that both engines get right. The bundled schemas and their labels are model-written.
"""

import gc
import os
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from harness import (
    Glrmask,
    Llguidance,
    Ours,
    Texts,
    corpus_parser,
    is_rightly_refused,
    labelled_texts,
    llama3,
    read_cases,
    replay,
)

Times = dict[str, list[float]]
Engine = Ours | Llguidance | Glrmask
PEERS = {"llguidance": Llguidance, "glrmask": Glrmask}


def measure(engine: Engine, schema: Any, texts: Texts) -> Times | None:
    """None if the engine refuses the schema or misjudges a text; no times if it rightly finds no valid one."""
    began = perf_counter()
    try:
        start = engine.compile(schema)
    except ValueError as error:
        return {} if is_rightly_refused(error, texts) else None
    start()(0)  # only the mask: token 0 is "!", which opens no JSON
    times: Times = {"step": [], "first": [perf_counter() - began], "request": []}
    for number, (is_valid, tokens) in enumerate(texts):
        accepted, steps = replay(start(), tokens)
        if accepted != is_valid:
            return None
        times["step"] += steps
        if is_valid and not number:
            times["request"].append(times["first"][0] + sum(steps))
    return times


def plot(times: dict[str, dict[str, list[Any]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    shares = np.linspace(0, 0.999, 300)
    titles = {"step": "one step", "first": "compiling and the first mask", "request": "a whole first request"}
    for axes, (metric, title) in zip(figure.subplots(1, 3, sharey=True), titles.items(), strict=True):
        for name, own in times.items():
            axes.semilogx(np.quantile(np.concatenate(own[metric]), shares) * 1e6, 100 * shares, label=name)
        axes.set(title=title, xlabel="microseconds")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("% that take no longer")
    figure.axes[0].legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--peer", choices=PEERS, default="llguidance")
    parser.add_argument("--plot", type=Path, help="draw the distributions in this image")
    arguments = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"  # one core for each engine
    tokenizer = llama3()
    peer = PEERS[arguments.peer]
    engines: list[Engine] = []
    for kind in (Ours, peer):
        began = perf_counter()
        engines.append(kind(tokenizer))
        print(f"{kind.name}: the vocabulary was ready in {perf_counter() - began:.2f} s")
    gc.freeze()  # the tokenizer's objects are neither engine's garbage
    right = dict.fromkeys((engine.name for engine in engines), 0)
    times: dict[str, dict[str, list[Any]]] = {name: {"step": [], "first": [], "request": []} for name in right}
    for case in read_cases(arguments.cases, arguments.first):
        texts = labelled_texts(tokenizer, case)
        results = {engine.name: measure(engine, case["schema"], texts) for engine in engines}
        for name, result in results.items():
            right[name] += result is not None
            for metric, values in result.items() if result and all(results.values()) else ():
                times[name][metric].append(np.array(values))
    print(f"{'microseconds':16}{Ours.name:>16}{peer.name:>14}{'ratio':>8}")
    print(f"{'cases right':16}{right[Ours.name]:16}{right[peer.name]:14}")
    for metric in ("step", "first", "request"):
        for label, percentile in (("p50", 50), ("mean", None), ("p99", 99)):
            samples = (np.concatenate(own[metric]) * 1e6 for own in times.values())
            ours, theirs = (np.percentile(sample, percentile) if percentile else sample.mean() for sample in samples)
            print(f"{metric + ' ' + label:16}{ours:16,.1f}{theirs:14,.1f}{ours / theirs:8.2f}")
    if arguments.plot:
        plot(times, arguments.plot)


if __name__ == "__main__":
    main()
