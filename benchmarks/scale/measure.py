"""A table of CPU time and peak memory on one core, measured in a new process for each row."""

import os
import resource
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.scale.graphs import SHAPES

NODES = (1_000, 10_000, 100_000)
DEPTHS = (15, 30, 60)
SIZES = dict.fromkeys(SHAPES, NODES) | {"ifs": DEPTHS, "switches": DEPTHS, "heavy": (1024,)}


def write_graph(shape: str, size: int, path: Path) -> None:
    path.write_bytes(SHAPES[shape](size).SerializeToString())


def with_eqsat(models: Sequence[Path], target: Path) -> tuple[float, int, int, int]:
    """Seconds, the nodes before and after, and megabytes."""
    from eqsat import optimize_file

    start, before, after = time.process_time(), 0, 0
    for model in models:
        report = optimize_file(model, target, verify=False, force=True).report
        before, after = before + report.before.nodes, after + report.after.nodes
    seconds = time.process_time() - start
    return seconds, before, after, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def with_grappler(models: Sequence[Path], target: Path) -> float:
    """From file to file too. Finding the outputs is not held against it."""
    from benchmarks.rivals import grappler
    from eqsat.graphs.interface import sinks
    from eqsat.tfapi import GraphDef

    outputs = [sinks(GraphDef.FromString(model.read_bytes())) for model in models]
    start = time.process_time()
    for model, names in zip(models, outputs, strict=True):
        result = grappler(GraphDef.FromString(model.read_bytes()), names)
        target.write_bytes(result.SerializeToString())
    return time.process_time() - start


def alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def subjects(words: Sequence[str], scratch: Path) -> Iterator[tuple[str, int, list[Path], bool]]:
    """The name, the size and the files of each row, and whether Grappler gets them too."""
    for word in words:
        shape, _, given = word.partition(":")
        if shape not in SHAPES:
            if not (models := sorted(Path(word).glob("*.pb"))):
                raise SystemExit(
                    f"{word} is none of {', '.join(SHAPES)}, nor a folder of .pb files"
                )
            yield Path(word).name, len(models), models, True
            continue
        for size in [int(given)] if given else SIZES[shape]:
            alone(write_graph, shape, size, path := scratch / "model.pb")
            # Of the largest graphs Grappler gets only one, unless they are asked for by size.
            is_quick = shape == "deep" or (shape != "heavy" and size < NODES[-1])
            yield shape, size, [path], is_quick or bool(given)


def main(words: list[str]) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Graph | Size | Nodes | Left | CPU time | Peak memory | Offline Grappler | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        target = Path(folder, "out.pb")
        for name, size, models, has_rival in subjects(words or list(SIZES), Path(folder)):
            seconds, before, after, megabytes = alone(with_eqsat, models, target)
            cells = [name, size, before, after, f"{seconds:.1f} s", f"{megabytes} MB", "", ""]
            if has_rival:
                rival = alone(with_grappler, models, target)
                cells[-2:] = f"{rival:.1f} s", f"{seconds / rival:.2f}"
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
