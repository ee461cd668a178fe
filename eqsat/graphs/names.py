"""How a GraphDef spells its edges."""

from functools import lru_cache
from typing import NamedTuple

CONTROL = -1
"""The port of a control edge."""


class Edge(NamedTuple):
    node: str
    port: int

    @staticmethod
    @lru_cache(maxsize=2**18)
    def parse(text: str) -> "Edge":
        """Read `x`, `x:1` or `^x`."""
        if text.startswith("^"):
            return Edge(text[1:], CONTROL)
        node, colon, port = text.rpartition(":")
        return Edge(node, int(port)) if colon and port.isdecimal() else Edge(text, 0)

    @property
    def tensor(self) -> str:
        """The spelling that sessions want, with the port even if it is 0."""
        return f"{self.node}:{self.port}"

    def __str__(self) -> str:
        node, port = self
        return node if port == 0 else f"^{node}" if port == CONTROL else f"{node}:{port}"
