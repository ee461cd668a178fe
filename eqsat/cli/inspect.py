"""`eqsat inspect`: what a model holds."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal
from rich.table import Column, Table

from eqsat.cli.flags import FLAGS, with_settings
from eqsat.cli.terminal import console, plain
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from eqsat.models.description import Endpoints

_SHARED = ("op_libraries", "custom_layers")


@with_settings(without=tuple(flag.option for flag in FLAGS if flag.option not in _SHARED))
def inspect(
    model: Annotated[Path, typer.Argument(help="A graph file, a SavedModel or a Keras file.")],
    *,
    settings: dict[str, Any],
) -> None:
    """Show a model's format, signatures or likely inputs and outputs, ops and weights."""
    load_tensorflow()
    from eqsat.files import read_model
    from eqsat.files.checkpoints import stored_bytes
    from eqsat.models.description import endpoints_of
    from eqsat.options import Options
    from eqsat.tfapi import all_nodes, registered_op

    read = read_model(model, Options.of(**settings))
    endpoints = endpoints_of(read)
    functions = [function for graph in read.graphs for function in graph.library.function]
    nodes = [*all_nodes(*read.graphs)]
    counts = Counter(node.op for node in nodes)
    called = {function.signature.name for function in functions}
    unknown = sorted(op for op in counts if op not in called and not registered_op(op))
    constants = sum(node.attr["value"].tensor.ByteSize() for node in nodes if node.op == "Const")
    variables = stored_bytes(read.checkpoint) if read.checkpoint else 0

    size = f"{len(nodes):,} nodes, {len(functions):,} functions"
    console.print(plain(f"{read.format}: {size}", "bold"))
    console.print(f"Weights: {decimal(constants)} in constants, {decimal(variables)} in variables")
    console.print(plain(f"Unknown ops: {', '.join(unknown) or 'none'}"))
    ranked = sorted(counts, key=lambda op: (-counts[op], op))
    ops = plain(", ".join(f"{op} {counts[op]}" for op in ranked))
    for title, body in (*((each.title, _table(each)) for each in endpoints), ("Ops", ops)):
        console.print()
        console.print(plain(title, "bold"))
        console.print(body)


def _table(endpoints: Endpoints) -> Table:
    table = Table("", Column(overflow="fold"), "", "", box=None, show_header=False)
    for role, tensors in (("input", endpoints.inputs), ("output", endpoints.outputs)):
        for tensor in tensors:
            sizes = ", ".join("?" if size is None else str(size) for size in tensor.dims or ())
            shape = "any shape" if tensor.dims is None else f"[{sizes}]"
            table.add_row(role, plain(tensor.name), tensor.dtype or "?", plain(shape))
    return table
