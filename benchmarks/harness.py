"""What the benchmarks share: Llama 3's tokenizer, the cases, and one loop that drives any engine.

No engine is imported until it is made, since a new process's figures include the import.
"""

import argparse
import itertools
import json
import lzma
import multiprocessing
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter, process_time
from typing import Any, NamedTuple, TypeVar

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))

Step = Callable[[int], bool]  # fills the mask, and takes the token if the mask allows it
Case = dict[str, Any]  # "id", "schema" and "tests"
Texts = list[tuple[bool, list[int]]]  # whether each is valid, and its tokens
Request = tuple[Any, list[int]]  # a schema, and the tokens of a valid text
T = TypeVar("T")

# Left out of the JSON Schema Test Suite: the files on keywords that it reads as annotations, and the groups that
# name a document on its server or refer to a meta-schema.
ANNOTATION_TESTS = ("content", "format")
REMOTE_DOCUMENT = re.compile(r'//localhost:1234/|"\$ref": "https?://json-schema\.org/')


class Figure(NamedTuple):
    """One row of the table: our measurement, and the one that it is divided by."""

    group: str
    name: str
    ours: float
    against: str
    theirs: float
    unit: str = "s"

    def show(self, value: float) -> str:
        unit, smaller = self.unit, min(self.ours, self.theirs)
        if unit == "s" and smaller < 0.1:
            value, unit = (value * 1e3, "ms") if smaller >= 1e-3 else (value * 1e6, "µs")
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}".strip()


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def llama3() -> Any:
    return __import__("real_tokenizers").llama3()


def corpus_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--cases",
        type=Path,
        help="MaskBench's data folder, a draft's folder of the JSON Schema Test Suite, or a JSON Lines file of cases; "
        "the bundled schemas by default",
    )
    parser.add_argument("--first", type=int, help="only this many cases; from a folder, a fixed sample of its files")
    return parser


def read_cases(source: Path | None, first: int | None) -> Iterator[Case]:
    source = source or ROOT / "benchmarks" / "schemas.jsonl"
    if not source.exists() or (source.is_dir() and not any(source.glob("*.json"))):
        raise SystemExit(f"{source} is neither a file nor a folder of JSON files")
    return itertools.islice(_cases_in_folder(source) if source.is_dir() else _cases_in_lines(source), first)


def _cases_in_lines(path: Path) -> Iterator[Case]:
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        yield from map(json.loads, lines)


def _cases_in_folder(folder: Path) -> Iterator[Case]:
    # By a hash of the name, since names sort by where a schema came from.
    for path in sorted(folder.glob("*.json"), key=lambda path: (zlib.crc32(path.name.encode()), path.name)):
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            yield {"id": path.stem, **content}
        elif path.stem not in ANNOTATION_TESTS:
            for number, group in enumerate(content):
                if not REMOTE_DOCUMENT.search(json.dumps(group["schema"])):
                    yield {"id": f"{path.stem}/{number}", **group}


def tokens_of(tokenizer: Any, text: str) -> list[int]:
    text = text.encode(errors="backslashreplace").decode()
    return [*tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), tokenizer.eos_token_id]


def labelled_texts(tokenizer: Any, case: Case) -> Texts:
    """Valid ones first."""
    tests = sorted(case.get("tests", []), key=lambda test: not test["valid"])
    return [(test["valid"], tokens_of(tokenizer, json.dumps(test["data"], ensure_ascii=False))) for test in tests]


def read_requests(tokenizer: Any, source: Path | None, count: int) -> list[Request]:
    """From the first cases that have a valid text."""
    cases = ((case["schema"], labelled_texts(tokenizer, case)) for case in read_cases(source, None))
    return list(itertools.islice(((schema, texts[0][1]) for schema, texts in cases if texts and texts[0][0]), count))


def is_rightly_refused(error: ValueError, texts: Texts) -> bool:
    return "unsatisfiable" in str(error).lower() and not any(is_valid for is_valid, _ in texts)


def made_new(schema: Any, number: int) -> Any:
    """The schema with an optional key of its own, so that no cache knows it or its first states."""
    schema = schema if isinstance(schema, dict) else {"allOf": [schema]}
    return {**schema, "properties": {f"key_{number}": {"const": number}, **schema.get("properties", {})}}


def timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """Its result and its seconds, less any spent waiting for a core, which on a busy machine favour the quicker engine.

    The CPU's clock is too slow to read for a short step, so it only caps the wall's.
    """
    cpu, wall = process_time(), perf_counter()
    result = function(*arguments)
    return result, min(perf_counter() - wall, process_time() - cpu)


def replay(step: Step, tokens: list[int]) -> tuple[bool, list[float]]:
    """Whether all the tokens were allowed, and the seconds for each step."""
    times = []
    for token in tokens:
        allowed, seconds = timed(step, token)
        times.append(seconds)
        if not allowed:
            return False, times
    return True, times


def must_replay(step: Step, tokens: list[int]) -> list[float]:
    accepted, times = replay(step, tokens)
    if not accepted:
        raise RuntimeError(f"a valid text was rejected at token {len(times) - 1} of {tokens}")
    return times


def serve(engine: "Ours | Llguidance", request: Request) -> float | None:
    """CPU seconds to compile the schema and step through the text. None if either is refused."""
    (schema, tokens), began = request, process_time()
    try:
        step = engine.compile(schema)()
    except ValueError:
        return None
    return process_time() - began if all(map(step, tokens)) else None


class Ours:
    name = "byte-enforcer"

    def __init__(self, tokenizer: Any, max_tokens: int | None = None, **options: Any) -> None:
        """`options` are those of `JsonSchema`. Undeclared keys are allowed by default, as the peers allow them."""
        import enforcer

        self.library = enforcer
        self.vocabulary, self.max_tokens = enforcer.Vocabulary.from_tokenizer(tokenizer), max_tokens
        self.options: dict[str, Any] = {"extra_keys": "allow", **options}
        self.row = np.zeros(self.vocabulary.mask_words, np.int32)

    def compile(self, source: Any) -> Callable[[], Step]:
        """`source` is a schema, a Lark grammar or a constraint. Raises ValueError for one that is refused."""
        library = self.library
        if isinstance(source, str):
            source = library.Grammar(source)
        elif isinstance(source, dict | bool):
            source = library.JsonSchema(source, **self.options)
        compiled, row = library.compile(source, self.vocabulary), self.row

        def start() -> Step:
            matcher = compiled.matcher(max_tokens=self.max_tokens)

            def step(token: int) -> bool:
                matcher.fill_mask(row)
                return bool(int(row[token >> 5]) >> (token & 31) & 1) and matcher.advance(token)

            return step

        return start


class Llguidance:
    name = "llguidance"

    def __init__(self, tokenizer: Any) -> None:
        import llguidance.hf

        self.matcher_class, self.vocabulary = llguidance.LLMatcher, llguidance.hf.from_tokenizer(tokenizer)
        self.row = np.zeros((len(tokenizer) + 31) // 32, np.int32)

    def compile(self, source: Any) -> Callable[[], Step]:
        grammar = source if isinstance(source, str) else json.dumps({"grammars": [{"json_schema": source}]})
        compiled, row, address = (
            self.matcher_class(self.vocabulary, grammar, log_level=0),
            self.row,
            self.row.ctypes.data,
        )
        if compiled.is_error():
            raise ValueError(compiled.get_error())

        def start() -> Step:
            matcher = compiled.deep_copy()

            def step(token: int) -> bool:
                matcher.unsafe_compute_mask_ptr(address, row.nbytes)
                return bool(int(row[token >> 5]) >> (token & 31) & 1) and matcher.consume_token(token)

            return step

        return start


class Glrmask:
    name = "GLRMask"

    def __init__(self, tokenizer: Any) -> None:
        import glrmask

        import enforcer

        ours = enforcer.Vocabulary.from_tokenizer(tokenizer)
        texts = {token: text for token in range(len(ours)) if (text := ours.token_bytes(token))}
        self.library, self.vocabulary = glrmask, glrmask.Vocab.from_id_to_bytes(texts)
        self.end = glrmask.TokenSet([tokenizer.eos_token_id])
        self.row = np.zeros(ours.mask_words, np.int32)

    def compile(self, source: Any) -> Callable[[], Step]:
        """`source` is a schema."""
        library, row = self.library, self.row
        ended = library.Expr.sequence(library.Grammar.from_json_schema(json.dumps(source)), self.end)
        compiled = library.Grammar.from_expr(ended).compile(self.vocabulary)

        def start() -> Step:
            matcher = compiled.start()

            def step(token: int) -> bool:
                matcher.fill_mask(row)
                if not int(row[token >> 5]) >> (token & 31) & 1:
                    return False
                matcher.commit_token(token)
                return True

            return step

        return start
