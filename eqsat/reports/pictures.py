"""Reducing one side of a region to as many boxes as a person can take in."""

from dataclasses import dataclass
from typing import Literal

from eqsat.reports.regions import Piece

FEW_BOXES, MAX_BOXES = 10, 20
"""Beyond the first, parallel nodes share a box. Beyond the second, the earliest are left out."""


@dataclass
class Box:
    name: str
    op: str
    shape: str
    role: Literal["changed", "context"]
    rule: str | None
    constants: int
    """How many of its inputs are constants, which get no box."""
    inputs: list[int]
    """The positions of earlier boxes."""
    count: int = 1
    """For how many nodes it stands."""


@dataclass(frozen=True)
class Picture:
    nodes: int
    """How many have changed."""
    boxes: list[Box]
    hidden: int
    """The changed nodes that got no box."""


def picture_of(piece: Piece) -> Picture:
    boxes = _boxes(piece)
    if len(boxes) > FEW_BOXES:
        boxes = _stacked(boxes)
    cut = max(len(boxes) - MAX_BOXES, 0)
    for box in boxes[cut:]:
        box.inputs = [at - cut for at in box.inputs if at >= cut]
    hidden = sum(box.count for box in boxes[:cut] if box.role == "changed")
    return Picture(len(piece.changed), boxes[cut:], hidden)


def _boxes(piece: Piece) -> list[Box]:
    side, changed = piece.side, set(piece.changed)
    read = {s for name in changed for s in side.sources[name] if s not in side.literal}
    at: dict[str, int] = {}
    boxes = []
    for name in sorted(changed | read | set(piece.results), key=side.order.__getitem__):
        node, sources = side.nodes[name], side.sources[name]
        is_changed = name in changed
        box = Box(
            name,
            node.op,
            shape="" if node.shape is None else str(list(node.shape)),
            role="changed" if is_changed else "context",
            rule=node.rule if is_changed else None,
            constants=sum(s in side.literal and s not in at for s in sources if is_changed),
            inputs=list(dict.fromkeys(at[source] for source in sources if source in at)),
        )
        boxes.append(box)
        at[name] = len(at)
    return boxes


def _stacked(boxes: list[Box]) -> list[Box]:
    """With one box for the nodes that apply one op to the same boxes."""
    stacks: list[Box] = []
    places: dict[tuple[object, ...], int] = {}
    moved: list[int] = []
    for box in boxes:
        box.inputs = list(dict.fromkeys(moved[at] for at in box.inputs))
        key = (box.op, box.role, box.constants, frozenset(box.inputs))
        moved.append(places.setdefault(key, len(stacks)))
        if moved[-1] == len(stacks):
            stacks.append(box)
            continue
        stack = stacks[moved[-1]]
        stack.count += 1
        stack.shape = stack.shape if stack.shape == box.shape else ""
    return stacks
