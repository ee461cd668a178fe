"""Which tables a model's inputs have hit, and which of its branches they have taken.

A tensor inside a function or a branch cannot be fetched, so each place writes what it sees into a
table that is added for the purpose.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from eqsat.graphs.calls import functions_named
from eqsat.graphs.specialize import constant
from eqsat.running.flow import Flow, Value
from eqsat.running.session import Session, Subject
from eqsat.running.tables import FINDS, LOG
from eqsat.tfapi import AttrValue, NodeDef, tf
from rewrites.ops import CASES, IFS, SWITCHES

NOTED = 5

_SPAN = 2**32
"""Between the keys of two places."""
_IDLE = {"Assert", "Const", "Identity", "NoOp"}
_SIDES = ("false", "true")
_INT64 = AttrValue(type=tf.int64.as_datatype_enum)

Ways = dict[int, str]
"""For each number that a place should see, the note if it never does."""


class Coverage:
    """`subject` answers as the given one does, and keeps a log meanwhile."""

    def __init__(self, subject: Subject) -> None:
        places: dict[Value, Ways] = {}
        for name, flow in subject.flows.items():
            fed = {Value("", *edge) for edge in subject.entries[name].feeds.values()}
            places |= _places(subject, flow, fed)
        self._places, self._seen = [*places.values()], set[int]()
        self.subject = subject
        if places:
            graph = deepcopy(subject.graph)
            bodies = {f.signature.name: f.node_def for f in graph.library.function}
            bodies[""] = graph.node
            scopes = {site.scope for site in places}
            copies = {Value(scope, node.name): node for scope in scopes for node in bodies[scope]}
            for number, site in enumerate(places):
                bodies[site.scope].extend(_logging(copies[site], site, number * _SPAN))
            graph.node.append(_log(LOG))
            self.subject = replace(subject, graph=graph)

    def collect(self, runner: Session) -> None:
        """Read the log, which a reset of the session would lose."""
        if self._places and (log := runner.tables([LOG]).get(LOG)):
            self._seen.update(log[0].tolist())

    @property
    def notes(self) -> list[str]:
        missed: dict[str, bool] = {}
        for number, ways in enumerate(self._places):
            for way, note in ways.items():
                missed[note] = missed.get(note, True) and number * _SPAN + way not in self._seen
        notes = sorted(note for note in missed if missed[note])
        more = f"and {len(notes) - NOTED} more tables and branches were missed"
        return notes[:NOTED] + [more] * (len(notes) > NOTED)


def _places(subject: Subject, flow: Flow, fed: set[Value]) -> Iterator[tuple[Value, Ways]]:
    """Those that the inputs decide. A branch that only guards an assertion is left out."""
    asserts = [site for site, node in flow.nodes.items() if node.op == "Assert"]
    guards = {
        flow.operands(x)[1]
        for site in asserts
        for x in flow.operands(site)[:1]
        if (source := flow.node(x)) and source.op in SWITCHES
    }
    asserting = {site.scope for site in asserts}
    busy = {site.scope for site, node in flow.nodes.items() if node.op not in _IDLE}
    functions = {f.signature.name for f in subject.graph.library.function}
    predicates = set()
    for site, node in flow.nodes.items():
        if node.op in FINDS:
            ways, operand = {1: f"no input was found in the table of {node.name!r}"}, 1
        elif node.op in CASES:
            count, operand = len(node.attr["branches"].list.func), 0
            ways = {at: f"no input took branch {at} of {node.name!r}" for at in range(count)}
        elif _has_predicate(node):
            operand = int(node.op in SWITCHES)
            ways = {at: f"no input took the {_SIDES[at]} branch of {node.name!r}" for at in (0, 1)}
        else:
            continue
        decider = flow.operands(site)[operand]
        if node.op in SWITCHES:
            origin = flow.origin(decider)
            key = (site.scope, origin.name) if origin else tuple(flow.aliases(decider) or [decider])
            if key in predicates or (origin and origin.op == "LoopCond"):
                continue
            predicates.add(key)
            if any(flow.origin(guard) is origin for guard in guards):
                continue
        elif node.op in IFS:
            branches = {*functions_named([node], functions)}
            if branches & asserting and not branches & busy:
                continue
        if flow.behind([decider]) & fed:
            yield site, ways


def _has_predicate(node: NodeDef) -> bool:
    if node.op in IFS:
        return node.attr["Tcond"].type == tf.bool.as_datatype_enum
    return node.op in SWITCHES and node.op != "_SwitchN"


def _log(name: str) -> NodeDef:
    attrs = {"key_dtype": _INT64, "value_dtype": _INT64, "shared_name": AttrValue(s=LOG.encode())}
    return NodeDef(name=name, op="MutableHashTableV2", attr=attrs)


def _logging(node: NodeDef, site: Value, offset: int) -> list[NodeDef]:
    """Make the node wait until the offset, plus the way that it is about to go, is in the log."""
    added: list[NodeDef] = []

    def add(made: NodeDef, output: str) -> str:
        made.name = f"{node.name}/eqsat_log_{len(added)}"
        if not made.input:  # Keeps it in the node's frame.
            made.input.append(f"^{added[0].name}")
        added.append(made)
        return f"{made.name}:{output}:0" if site.scope else made.name

    def op(name: str, output: str, *inputs: str, **attrs: Any) -> str:
        return add(NodeDef(op=name, input=inputs, attr=attrs), output)

    def number(value: int) -> str:
        return add(constant("", tf.make_tensor_proto(np.int64(value))), "output")

    seen_type = AttrValue(type=(tf.int32 if node.op in CASES else tf.bool).as_datatype_enum)
    if node.op in FINDS:
        found = op(node.op, "values", *node.input, **node.attr)
        seen = op("NotEqual", "z", found, node.input[2], T=node.attr["Tout"])
    else:
        seen = op("Identity", "output", node.input[node.op in SWITCHES], T=seen_type)
    way = op("Cast", "y", seen, SrcT=seen_type, DstT=_INT64)
    key = op("AddV2", "z", way, number(offset), T=_INT64)
    op("LookupTableInsertV2", "", add(_log(""), "table_handle"), key, key, Tin=_INT64, Tout=_INT64)
    node.input.append(f"^{added[-1].name}")
    return added
