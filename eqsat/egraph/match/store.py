"""egglog, behind rows of integers: the only module that speaks to it.

Rows go in as files and matches come out as text, which is a hundred times quicker than building
egglog's expression objects. A table is declared when it is first needed.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import chain
from string import digits
from tempfile import NamedTemporaryFile
from threading import Lock
from typing import Any

from eqsat.errors import EqsatError
from eqsat.forks import EGGLOG, has_lost_threads

WIDTH = 8
"""The most inputs of one constructor. Wider nodes hold a tree of tuples."""

TUPLE = -1

PRELUDE = """
(sort T)
(constructor Id (i64) T)
(function Rep (T) i64 :merge (min old new))
(relation Arg (i64 i64 T))
(relation Fit (i64 i64 i64 i64))
"""

Row = tuple[int, ...]

_importing = Lock()


def match_atom(slot: int, term: str, classes: Sequence[str], op: str, flip: str) -> str:
    """That the term's shelf fits the slot, and it has these classes for its output and inputs."""
    row = f"(Match{len(classes) - 1} shelf{slot} _ {' '.join(classes)})"
    return f"(= {term} {row}) (Fit {slot} shelf{slot} {op} {flip})"


class Store:
    """An e-graph may be used from one thread only."""

    def __init__(self) -> None:
        if has_lost_threads():
            raise EqsatError(
                "this process was forked from one that had run eqsat or TensorFlow, and would "
                'hang; start it with multiprocessing.get_context("spawn")'
            )
        # Only now, since the import starts a thread that the child of a fork would wait for.
        self._bindings = _bindings()
        self._egraph = self._bindings.EGraph()
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._declared: set[str] = set()
        self._widths: dict[int, int] = {}
        self._tuples: dict[Row, int] = {}
        self._run(PRELUDE)
        self._outbox(2)
        self._rule("moves", "(= r (Rep (Id i))) (!= r i) (>= i 0)", "(set (found2 i r) 0)")

    def close(self) -> None:
        """Now, since a traceback may keep this object until another thread frees it."""
        del self._egraph

    def add_congruence(self, term: int, symbol: int, inputs: Sequence[int]) -> None:
        """Terms of one symbol with equal inputs are equal."""
        while len(inputs) > WIDTH:
            chunks = (tuple(inputs[at : at + WIDTH]) for at in range(0, len(inputs), WIDTH))
            inputs = [self._tuple(chunk) for chunk in chunks]
        self._rows[f"node{len(inputs)}"].append((term, symbol, *inputs))

    def add_equality(self, a: int, b: int) -> None:
        self._rows["equal"].append((a, b))

    def add_fit(self, slot: int, shelf: int, op: int, flip: int) -> None:
        self._rows["Fit"].append((slot, shelf, op, flip))

    def add_match_row(self, row: Row) -> None:
        """Shelf, symbol, term and inputs. Of terms alike in the rest, queries see the oldest."""
        self._rows[f"show{len(row)}"].append(row)

    def remove_match_row(self, row: Row) -> None:
        self._rows[f"hide{len(row)}"].append(row)

    def add_args(self, term: int, inputs: Sequence[int]) -> None:
        self._rows["arg"] += [(term, at, x) for at, x in enumerate(inputs)]

    def add_query(self, number: int, atoms: Sequence[str], columns: Sequence[str]) -> None:
        """`matches` then reports the columns wherever the atoms hold. It is compiled only once."""
        if number not in self._widths:
            body, row = " ".join(atoms), " ".join(columns)
            for arity in re.findall(r"Match(\d+)", body):
                self._match_table(int(arity))
            self._widths[number] = width = len(columns) + 1
            self._rule(f"q{number}", body, f"(set ({self._outbox(width)} {number} {row}) 0)")

    def rebuild(self) -> list[Row]:
        """Load the pending rows. Returns (term, representative) where that has changed."""
        if not self._rows:
            return []
        self._load()
        self._apply(["moves"])
        return sorted(self._drain([2]))

    def matches(self, queries: Sequence[int]) -> dict[int, list[Row]]:
        """The rows that these queries find since they last ran; some may come again."""
        found = defaultdict(list)
        if queries:
            self._load()
            self._apply([f"q{number}" for number in queries])
            for row in self._drain(sorted({self._widths[number] for number in queries})):
                found[row[0]].append(row[1:])
        return found

    def _load(self) -> None:
        if not self._rows:
            return
        span = self._bindings.RustSpan(__name__, 0, 0)
        with NamedTemporaryFile(prefix="eqsat-") as file:
            for name, rows in self._rows.items():
                if name != "Fit" and self._is_new(name):
                    self._inbox(name, len(rows[0]))
                line = b"\t".join([b"%d"] * len(rows[0])) + b"\n"
                file.seek(0)
                file.write(line * len(rows) % tuple(chain.from_iterable(rows)))
                file.truncate()
                self._egraph.run_program(self._bindings.Input(span, name, file.name))
        self._apply([f"load-{name}" for name in self._rows if name != "Fit"])
        self._rows.clear()

    def _drain(self, widths: Sequence[int]) -> list[Row]:
        """Empty these outboxes."""
        printed = self._run(" ".join(f"(print-function found{w} :mode csv)" for w in widths))
        rows: list[Row] = []
        filled = []
        for width, table in zip(widths, printed, strict=True):
            if cells := str(table).replace(",", " ").split():
                columns = [map(int, cells[1 + at :: width + 2]) for at in range(width)]
                rows += zip(*columns, strict=True)
                filled.append(f"clear{width}")
        self._apply(filled)
        return rows

    def _tuple(self, inputs: Row) -> int:
        if inputs not in self._tuples:
            self._tuples[inputs] = -1 - len(self._tuples)
            self.add_congruence(self._tuples[inputs], TUPLE, inputs)
        return self._tuples[inputs]

    def _inbox(self, name: str, width: int) -> None:
        """Declare a relation of numbers, and the rule that puts its rows into the e-graph."""
        xs = [f"x{at}" for at in range(width)]
        ids = [f"(Id {x})" for x in xs]
        match name.rstrip(digits):
            case "equal":
                action = "(set (Rep (Id x0)) x0) (set (Rep (Id x1)) x1) (union (Id x0) (Id x1))"
            case "arg":
                action = "(Arg x0 x1 (Id x2))"
            case "node":
                self._run(f"(constructor Node{width - 2} (i64 {'T ' * (width - 2)}) T)")
                node = f"(Node{width - 2} x1 {' '.join(ids[2:])})"
                action = f"(set (Rep (Id x0)) x0) (union (Id x0) {node})"
            case change:
                row = f"({self._match_table(width - 3)} x0 x1 {' '.join(ids[2:])})"
                action = f"(set {row} x2)" if change == "show" else f"(delete {row})"
        self._run(f"(relation {name} ({'i64 ' * width}))")
        self._rule(f"load-{name}", f"({name} {' '.join(xs)})", action)

    def _match_table(self, arity: int) -> str:
        """The function from shelf, symbol, class and input classes to the oldest such term."""
        if self._is_new(name := f"Match{arity}"):
            self._run(f"(function {name} (i64 i64 T {'T ' * arity}) i64 :merge (min old new))")
        return name

    def _outbox(self, width: int) -> str:
        """A function to 0, which prints in half the time of a relation."""
        if self._is_new(name := f"found{width}"):
            row = f"({name} {' '.join(f'x{at}' for at in range(width))})"
            self._run(f"(function {name} ({'i64 ' * width}) i64 :merge old)")
            self._rule(f"clear{width}", f"(= v {row})", f"(delete {row})")
        return name

    def _rule(self, name: str, body: str, action: str) -> None:
        """Each is a set of its own, since egglog plans every rule that it runs anew."""
        self._run(f"(ruleset {name}) (rule ({body}) ({action}) :ruleset {name})")

    def _apply(self, rules: Sequence[str]) -> None:
        name = "+".join(rules)
        if len(rules) > 1 and self._is_new(name):
            self._run(f"(unstable-combined-ruleset {name} {' '.join(rules)})")
        if rules:
            self._run(f"(run {name} 1)")

    def _is_new(self, name: str) -> bool:
        is_new = name not in self._declared
        self._declared.add(name)
        return is_new

    def _run(self, program: str) -> Sequence[object]:
        return self._egraph.run_program(*self._egraph.parse_program(program))


def _bindings() -> Any:
    """egglog's compiled module alone: its package takes twenty times as long to import."""
    with _importing:
        if EGGLOG not in sys.modules:
            name, package = "egglog.bindings", find_spec("egglog")
            spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
            if not (spec and spec.loader):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            spec.loader.exec_module(module := module_from_spec(spec))
            sys.modules[EGGLOG] = module
            if "egglog" not in sys.modules:
                sys.modules.pop(name, None)  # Or a later import would leave the package without it.
        return sys.modules[EGGLOG]
