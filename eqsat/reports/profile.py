"""What the terminal and the page both show of a profile's data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat.errors import listed, number_of, onednn_text
from eqsat.reports.latency import BUSY, duration

Data = Mapping[str, Any]

MOST_INPUTS = 3
LEAST_SHARE = 0.001
"""Of a kernel that is listed."""


class Cell(NamedTuple):
    """Of one row in one model."""

    seconds: float
    share: float
    runs: int

    @property
    def texts(self) -> tuple[str, str, str]:
        if not self.seconds:
            return "", "", ""
        return brief(self.seconds), f"{self.share:.1%}", f"{self.runs:,}" if self.runs else ""


class Line(NamedTuple):
    name: str
    depth: int
    cells: Sequence[Cell]


def brief(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 999.5e-6 else duration(seconds)


def op_lines(data: Data, most: int) -> list[Line]:
    """The dearest, and one for all others."""
    lines = [Line(row["name"], 0, _cells(data, [row])) for row in data["ops"]]
    if len(rest := data["ops"][most:]) < 2:
        return lines
    return [*lines[:most], Line(f"{len(rest)} other ops", 0, _cells(data, rest))]


def scope_lines(data: Data, most: int) -> list[Line]:
    """The dearest, in the order of the tree. None is dearer than the one that it lies in."""
    lines = [
        Line(
            row["name"] + f" ({row['alike']})" * (row["alike"] > 1),
            row["depth"],
            _cells(data, [row]),
        )
        for row in data["scopes"]
    ]
    shares = [max(cell.share for cell in line.cells) for line in lines]
    return [
        lines[at] for at in sorted(sorted(range(len(lines)), key=lambda at: -shares[at])[:most])
    ]


def kernel_lines(data: Data, most: int) -> Iterator[tuple[str, str, Cell]]:
    """The place and the work of the last model's dearest kernels."""
    model = data["models"][-1]
    for kernel in model["kernels"][:most]:
        place = "/".join(filter(None, (kernel["scope"], kernel["node"].rpartition("/")[2])))
        operands = ", ".join(text or "?" for text in kernel["inputs"][:2])
        work = f"{' + '.join([kernel['op'], *kernel['fused']])} of {operands or 'nothing'}"
        seconds = kernel["seconds"]
        if (share := seconds / model["latency"]) >= LEAST_SHARE:
            yield place, work, Cell(seconds, share, kernel["runs"])


def findings(data: Data) -> Iterator[Data]:
    """With each remedy only once."""
    said = set()
    for finding in data["findings"]:
        yield {**finding, "remedy": None} if finding["remedy"] in said else finding
        said.add(finding["remedy"])


def conditions(data: Data) -> str:
    """What was measured, and how."""
    inputs = listed((f"{key}{shape}" for key, shape in data["inputs"].items()), MOST_INPUTS)
    threads = number_of(data["threads"], "thread")
    machine = data["machine"]
    return (
        f"One call of {data['signature'] or 'the graph'} as served, on {inputs or 'no inputs'}; "
        f"{threads}, {onednn_text(data['onednn'])}{BUSY * data['busy']}. "
        f"The peak here is {machine['flops'] / 1e9:,.0f} GFLOP/s in float32, and memory gives "
        f"{machine['bytes_per_second'] / 1e9:,.0f} GB/s."
    )


def notes(data: Data) -> list[str]:
    return [*dict.fromkeys(note for model in data["models"] for note in model["notes"])]


def _cells(data: Data, rows: Sequence[Data]) -> list[Cell]:
    cells = []
    for at, model in enumerate(data["models"]):
        seconds, runs = (sum(row[key][at] for row in rows) for key in ("seconds", "runs"))
        cells.append(Cell(seconds, seconds / model["latency"], runs))
    return cells
