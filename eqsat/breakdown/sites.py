"""From the name of a kernel that has run to the node that its user wrote."""

import re
from collections import deque
from collections.abc import Container, Iterator
from typing import NamedTuple

from eqsat.graphs.calls import functions_named
from eqsat.running.flow import Flow, Value
from eqsat.tfapi import NodeDef
from rewrites.ops import CALLS

LOWERED = r"(?:body|cond|then|else|branch\d+)/_\d+/"
"""What the runtime puts between the name of a loop or a branch and those of its nodes."""

LONGEST_FUSION = 12

_LOWERED = re.compile(LOWERED)
_NUMBERED = re.compile(r"/_\d+$")
"""Such as the Switch of a loop, which bears the whole name of its input."""
_RUNTIMES_OWN = re.compile(r"^_(Mkl|OneDnn)?(Native)?(PadWith)?(Fused(?!BatchNorm))?|WithBias$")


def plain_op(kernel: str) -> str:
    """`_MklNativeFusedMatMul` is a MatMul, and `_FusedQuantizedConv2D` a QuantizedConv2D."""
    return _RUNTIMES_OWN.sub("", kernel) if kernel.startswith("_") else kernel


class Site(NamedTuple):
    """A node, in one of the places from which its function is called."""

    calls: tuple[Value, ...]
    """The calls, branches and loops that it lies in, from the outside."""
    function: str
    node: str
    """Its name there. The function lacks it if the runtime has made it up."""

    @property
    def value(self) -> Value:
        return Value(self.function, self.node)

    @property
    def name(self) -> str:
        return "/".join([*(call.node for call in self.calls), self.node])


class Sites:
    """The runtime names what it inlines after the call. What it calls keeps its bare names."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._functions = {value.scope for value in flow.nodes}
        self._callees: dict[Value, list[str]] = {}

    def node(self, site: Site) -> NodeDef | None:
        return self._flow.nodes.get(site.value)

    def callees(self, value: Value) -> list[str]:
        if value not in self._callees:
            nodes = filter(None, [self._flow.nodes.get(value)])
            self._callees[value] = [*functions_named(nodes, self._functions)]
        return self._callees[value]

    def scoped(self, site: Site) -> str:
        """Its full name, in which a plain call leaves only the scope that it lies in."""
        calls = (
            call.node.rpartition("/")[0] if self._flow.op(call) in CALLS else call.node
            for call in site.calls
        )
        is_lowering = site.calls and not self.node(site) and _NUMBERED.search(site.node)
        return "/".join([*filter(None, calls), "lowering" if is_lowering else site.node])

    def find(self, name: str, callers: tuple[Site, ...]) -> Site:
        """`callers` are the calls that are under way, the latest last."""
        starts = [
            Site((*caller.calls, caller.value), function, name)
            for caller in reversed(callers)
            for function in self.callees(caller.value)
        ]
        found = [[*self._readings(start)] for start in (*starts, Site((), "", name))]
        exact = (site for sites in found for site in sites if self.node(site))
        return next(exact, None) or max(found, key=len)[-1]

    def fused(self, site: Site, op: str, ran: Container[Value]) -> list[Site]:
        """From the node that does a kernel's main work to the last, after which it is named.

        The others are those that have not `ran` by their own names.
        """
        paths, seen = deque([[site]]), {site.value}
        while paths:
            path = paths.popleft()
            if self._flow.op(path[0].value) == op:
                return path
            for operand in self._flow.operands(path[0].value)[: 2 * (len(path) < LONGEST_FUSION)]:
                if (value := operand._replace(port=0)) not in seen and value not in ran:
                    seen.add(value)
                    paths.append([site._replace(node=value.node), *path])
        return [site]

    def _readings(self, site: Site) -> Iterator[Site]:
        """As it stands, and with each call that its name begins with taken off."""
        yield site
        for slash in re.finditer("/", site.node):
            call, rest = Value(site.function, site.node[: slash.start()]), site.node[slash.end() :]
            for function in self.callees(call) if call in self._flow.nodes else ():
                inner = rest[lowered.end() :] if (lowered := _LOWERED.match(rest)) else rest
                yield from self._readings(Site((*site.calls, call), function, inner))
