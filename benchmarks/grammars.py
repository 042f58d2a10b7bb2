"""Time per step on an SQL and an arithmetic grammar, beside llguidance. Each text is new, and none is repeated."""

import gc
import random
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Figure, Llguidance, Ours, must_replay, tokens_of

ARITHMETIC = r"""
start: sum
sum: sum ("+" | "-") product | product
product: product ("*" | "/") atom | atom
atom: NUMBER | NAME | "-" atom | "(" sum ")" | NAME "(" sum ("," sum)* ")"
NUMBER: /[0-9]+(\.[0-9]+)?/
NAME: /[a-z][a-z_]*/
%ignore " "
"""
SQL = r"""
start: select ";"
select: "SELECT" "DISTINCT"? columns "FROM" source where? group? order? limit?
columns: "*" | column ("," column)*
column: value ("AS" NAME)?
source: NAME ("JOIN" NAME "ON" condition)* | "(" select ")"
where: "WHERE" condition
group: "GROUP" "BY" value ("," value)*
order: "ORDER" "BY" value ("ASC" | "DESC")?
limit: "LIMIT" NUMBER
condition: condition "OR" all | all
all: all "AND" test | test
test: value ("=" | "<" | ">" | "<>" | "LIKE") value | "NOT" test | value "IN" "(" select ")"
value: value ("+" | "-") atom | atom
atom: NAME | NAME "." NAME | NUMBER | STRING | ("COUNT" | "SUM" | "MAX") "(" ("*" | value) ")"
NAME: /[a-z][a-z0-9_]*/
NUMBER: /[0-9]+/
STRING: /'[^']*'/
%ignore /[ \n]+/
"""
NAMES = ["price", "total_cost", "name", "customers", "orders", "created_at", "x", "quantity", "region", "status"]
chance = random.Random(0)


def expression(depth: int) -> str:
    if depth and chance.random() < 0.8:
        form = chance.choice(["{} + {}", "{} * {}", "({} - {})", "{} / {}", "max({}, {})"])
        return form.format(expression(depth - 1), expression(depth - 1))
    return chance.choice([chance.choice(NAMES), str(chance.randrange(10_000)), f"{chance.random():.2f}"])


def query(depth: int) -> str:
    a, b, c, d, e = chance.sample(NAMES, 5)
    tests = [f"{a} > {chance.randrange(500)}", f"{d}.{b} LIKE 'new {c}%'", f"NOT {e} = {c} + 1"]
    tests += [f"{c} IN ({query(depth - 1)})"] if depth else []
    where = chance.choice([" AND ", " OR "]).join(chance.sample(tests, chance.randint(1, 3)))
    join = chance.choice(["", f" JOIN {e} ON {d}.{a} = {e}.{a}"])
    tail = chance.choice(["", f" GROUP BY {a}", f" ORDER BY {b} DESC LIMIT 10"])
    return f"SELECT {chance.choice(['*', f'{a}, {b}', f'{a}, SUM({b}) AS {c}'])} FROM {d}{join} WHERE {where}{tail}"


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    engines: list[Ours | Llguidance] = [Ours(tokenizer), Llguidance(tokenizer)]
    samples = {
        "SQL": (SQL, [query(1) + ";" for _ in range(100)]),
        "arithmetic": (ARITHMETIC, [expression(4) for _ in range(100)]),
    }
    gc.freeze()  # the tokenizer's objects are neither engine's garbage
    for name, (grammar, texts) in samples.items():
        starts = [engine.compile(grammar) for engine in engines]
        runs = [[must_replay(start(), tokens_of(tokenizer, text)) for start in starts] for text in dict.fromkeys(texts)]
        steps = np.concatenate(runs, axis=1)
        pairs = {"p50": np.median(steps, 1), "mean": steps.mean(1), "mean, in the first text": np.mean(runs[0], 1)}
        for statistic, (ours, theirs) in pairs.items():
            yield Figure("Grammars", f"{name}: step {statistic}", ours, Llguidance.name, theirs)
