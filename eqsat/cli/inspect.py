"""`eqsat inspect`: what a model holds."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal
from rich.table import Column, Table

from eqsat.cli.flags import FLAGS, with_settings
from eqsat.cli.terminal import console, plain
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from eqsat.models.description import Description, Endpoints

_SHARED = ("op_libraries", "custom_layers")


@with_settings(without=tuple(flag.option for flag in FLAGS if flag.option not in _SHARED))
def inspect(
    model: Annotated[Path, typer.Argument(help="A graph file, a SavedModel or a Keras file.")],
    *,
    settings: dict[str, Any],
) -> None:
    """Show a model's format, signatures or likely inputs and outputs, ops and weights."""
    load_tensorflow()
    from eqsat.files import read_model, using_layers
    from eqsat.models import load_op_libraries
    from eqsat.models.description import describe
    from eqsat.options import Options

    options = Options.of(**settings)
    load_op_libraries(options.op_libraries)
    with using_layers(options.custom_layers):
        _show(describe(read_model(model)))


def _show(description: Description) -> None:
    counts = description.op_counts
    size = f"{counts.total():,} nodes, {description.functions:,} functions"
    console.print(plain(f"{description.format}: {size}", "bold"))
    console.print(
        f"Weights: {decimal(description.constant_bytes)} in constants, "
        f"{decimal(description.variable_bytes)} in variables"
    )
    console.print(plain(f"Unknown ops: {', '.join(description.unknown_ops) or 'none'}"))
    for endpoints in description.endpoints:
        console.print()
        console.print(plain(endpoints.title, "bold"))
        console.print(_table(endpoints))
    console.print()
    console.print(plain("Ops", "bold"))
    ranked = sorted(counts, key=lambda op: (-counts[op], op))
    console.print(plain(", ".join(f"{op} {counts[op]}" for op in ranked)))


def _table(endpoints: Endpoints) -> Table:
    table = Table("", Column(overflow="fold"), "", "", box=None, show_header=False)
    for role, tensors in (("input", endpoints.inputs), ("output", endpoints.outputs)):
        for tensor in tensors:
            sizes = ", ".join("?" if size is None else str(size) for size in tensor.dims or ())
            shape = "any shape" if tensor.dims is None else f"[{sizes}]"
            table.add_row(role, plain(tensor.name), tensor.dtype or "?", plain(shape))
    return table
