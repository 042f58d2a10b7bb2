"""Write an interegular FSM as a right-linear grammar, which the engine runs as a finite automaton.

A `RegexParser` keeps its FSM and not its pattern, so this is also how regexes come across.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from interegular.fsm import anything_else

import enforcer


def fsm_constraint(fsm: Any, start: Any) -> enforcer.Constraint:
    """The texts that lead from the state `start` to a final state."""
    live = _live_states(fsm)
    if start not in live:
        raise enforcer.ConstraintError("unsatisfiable: the FSM accepts no text")
    # Case folding leaves symbols such as "SS" in an alphabet, and no single character matches those.
    named = {symbol: key for symbol, key in fsm.alphabet.items() if isinstance(symbol, str) and len(symbol) == 1}
    states, names, rules = [start], {start: "root"}, []
    for state in states:
        options = ['""'] if state in fsm.finals else []
        for target, keys in _keys_by_target(fsm, state).items():
            if target in live:
                if target not in names:
                    names[target] = f"s{len(names)}"
                    states.append(target)
                characters = _character_class(named, keys, fsm.alphabet[anything_else] in keys)
                options.append(f"{characters} {names[target]}")
        rules.append(f"{names[state]} ::= {' | '.join(options)}")
    return enforcer.Grammar("\n".join(rules) + "\n", syntax="gbnf")


def _keys_by_target(fsm: Any, state: Any) -> dict[Any, set[int]]:
    """The transitions out of a state that some character can take."""
    keys = defaultdict(set)
    for key, target in fsm.map.get(state, {}).items():
        symbols = fsm.alphabet.by_transition.get(key, ())
        if any(symbol is anything_else or (isinstance(symbol, str) and len(symbol) == 1) for symbol in symbols):
            keys[target].add(key)
    return keys


def _live_states(fsm: Any) -> set[Any]:
    sources = defaultdict(list)
    for state in fsm.map:
        for target in _keys_by_target(fsm, state):
            sources[target].append(state)
    live, pending = set(fsm.finals), list(fsm.finals)
    while pending:
        found = set(sources[pending.pop()]) - live
        live |= found
        pending += found
    return live


def _character_class(named: dict[str, int], keys: set[int], takes_others: bool) -> str:
    listed = _ranges(ord(symbol) for symbol, key in named.items() if (key in keys) != takes_others)
    if takes_others:
        return f"[^{listed}]" if listed else r"[\U00000000-\U0010FFFF]"
    return f"[{listed}]"


def _ranges(codes: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for code in sorted(codes):
        if runs and runs[-1][1] == code - 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])
    return "".join(rf"\U{low:08X}" + (rf"-\U{high:08X}" if high > low else "") for low, high in runs)
