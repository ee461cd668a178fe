"""A model comes apart into flat graphs, and is put together again from them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eqsat.files import Model
from eqsat.files.restoring import Slices
from eqsat.functions.handles import Tracer
from eqsat.functions.library import Library
from eqsat.graphs.edits import Nodes
from eqsat.graphs.interface import Interface
from eqsat.graphs.runs import Cost
from eqsat.models.tables.vocabularies import Vocabularies
from eqsat.shields.hazards import Exposure
from eqsat.tfapi import GraphDef


@dataclass
class Flat:
    """A graph, a signature, a method or a function's body, on its way through the stages.

    They change it in place, so that nobody holds on to the weights that one has replaced.
    """

    nodes: Nodes
    interface: Interface
    examples: Mapping[str, np.ndarray]
    passed: Collection[str] = ()
    """The constants that a function's body used to take as arguments."""
    done: str = ""
    """The NoOp that ends a body, if each of the body's results waits for all that it does."""
    is_extracted: bool = False
    """It is the body of a scan, which the rules have seen as a part of its caller."""
    whole: GraphDef | None = None
    """If it needs no library: a GraphDef of all nodes but the shields. This spares two copies."""
    hazards: Exposure = field(default_factory=Exposure)
    """Those that it had before any rule ran."""
    cost: float = 0.0
    """As extraction has last estimated it."""
    rolled: Collection[str] = ()
    """The nodes that have replaced scans since, so that `cost` covers the bodies of their loops."""
    bodies: Cost = field(default_factory=Cost)
    """What the functions that it runs add to a request's latency."""
    runs: list[int] = field(default_factory=list)
    """The positions of its own among those of the engine."""


class Assembly(ABC):
    """One GraphDef of a model, while its flat graphs are optimized one after the other."""

    def __init__(self, library: Library, checkpoint: Path | None) -> None:
        self.library, self.checkpoint, self.tracer = library, checkpoint, Tracer(library)
        self.slices: Slices = {}
        """Where the checkpoint has each variable that is to be frozen."""
        self.vocabularies = Vocabularies()
        self.size = 1
        """About how many flat graphs it has."""

    @abstractmethod
    def graphs(self) -> Iterator[Flat]:
        """Each is offered to `accept` before the next is asked for."""

    def accept(self, graph: Flat) -> bool:
        """Whether the result has room for the optimized graph."""
        return True

    @abstractmethod
    def add(self, graph: Flat, placed: Nodes) -> None:
        """`placed` are its nodes, of which some weights have become variables."""

    @abstractmethod
    def finish(self, result: Model) -> Model:
        """The result so far, with this GraphDef."""
