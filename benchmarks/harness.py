"""What the benchmarks share: Llama 3's tokenizer, the cases, and one loop that drives any engine."""

import itertools
import json
import lzma
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import enforcer

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))

Step = Callable[[int], bool]  # fills the mask, and takes the token if the mask allows it


def llama3() -> Any:
    return __import__("real_tokenizers").llama3()


def read_cases(source: Path | None, first: int | None) -> Iterator[dict[str, Any]]:
    """From a MaskBench folder of JSON files or a JSON Lines file; the bundled schemas by default."""
    source = source or ROOT / "benchmarks" / "schemas.jsonl"
    if source.is_dir():
        yield from (json.loads(path.read_bytes()) for path in sorted(source.glob("*.json"))[:first])
        return
    with lzma.open(source) if source.suffix == ".xz" else source.open("rb") as lines:
        yield from map(json.loads, itertools.islice(lines, first))


def tokens_of(tokenizer: Any, text: str) -> list[int]:
    text = text.encode(errors="backslashreplace").decode()
    return [*tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), tokenizer.eos_token_id]


def labelled_texts(tokenizer: Any, case: dict[str, Any]) -> list[tuple[bool, list[int]]]:
    """Valid ones first."""
    tests = sorted(case.get("tests", []), key=lambda test: not test["valid"])
    return [(test["valid"], tokens_of(tokenizer, json.dumps(test["data"], ensure_ascii=False))) for test in tests]


def replay(step: Step, tokens: list[int]) -> tuple[bool, list[float]]:
    """Whether all the tokens were allowed, and the seconds for each step."""
    times = []
    for token in tokens:
        began = perf_counter()
        allowed = step(token)
        times.append(perf_counter() - began)
        if not allowed:
            return False, times
    return True, times


class Ours:
    name = "byte-enforcer"

    def __init__(self, tokenizer: Any, max_tokens: int | None = None) -> None:
        self.vocabulary, self.max_tokens = enforcer.Vocabulary.from_tokenizer(tokenizer), max_tokens
        self.row = np.zeros(self.vocabulary.mask_words, np.int32)

    def compile(self, source: Any) -> Callable[[], Step]:
        """`source` is a schema or a Lark grammar. Raises ValueError for one that is refused."""
        is_grammar = isinstance(source, str)
        constraint = enforcer.Grammar(source) if is_grammar else enforcer.JsonSchema(source, extra_keys="allow")
        compiled, row = enforcer.compile(constraint, self.vocabulary), self.row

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
