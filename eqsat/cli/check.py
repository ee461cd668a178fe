"""`eqsat check`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from eqsat.cli.flags import FLAGS, pairs, with_settings
from eqsat.cli.terminal import say, working
from eqsat.errors import InputError
from eqsat.paths import REFERENCE, reads, will_write
from eqsat.requests import JSON_SUFFIXES
from eqsat.startup import load_tensorflow

EXIT_STATUS = {"proved": 0, "tested": 0, "different": 1, "unknown": 3}
_STYLES = {0: "green", 1: "red", 3: "yellow"}
_SHARED = {"inputs", "outputs", "level", "example_inputs", "input_shapes", "signatures", "tags"}
_SHARED |= {"allow_outside", "op_libraries", "custom_layers", "batch_size"}


class Evidence(StrEnum):
    TESTED = "tested"
    PROVED = "proved"


@with_settings(without=tuple(flag.option for flag in FLAGS if flag.option not in _SHARED))
def check(
    a: Annotated[Path, typer.Argument(help="The original model, or a reference (.npz).")],
    b: Annotated[Path | None, typer.Argument(help="The model that is to stand in for it.")] = None,
    *,
    require: Annotated[Evidence, typer.Option(help="The least that passes.")] = Evidence.TESTED,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
    rtol: Annotated[float | None, typer.Option(help="The relative error allowed.")] = None,
    atol: Annotated[float | None, typer.Option(help="The absolute error allowed.")] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="NAME=LOW,HIGH", help="The values that an input takes."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the generated inputs.")] = 0,
    counterexample: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save inputs on which they differ: .json or .npz."),
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option("--save-reference", metavar="FILE.npz", help="Save A's answers; needs no B."),
    ] = None,
    settings: dict[str, Any],
) -> None:
    """Check that two models compute the same.

    Exit status: 0 proved or tested, 1 different, 2 bad input, 3 unknown or not proved as required.
    """
    if (b is None) == (reference is None):
        raise InputError("give either a second model or --save-reference FILE.npz")
    if counterexample and counterexample.suffix.lower() not in (*JSON_SUFFIXES, ".npz"):
        raise InputError(f"{counterexample}: the name must end in .json, .jsonl or .npz")
    if a.suffix == ".npz":
        reads(a, REFERENCE)
    for path, what in ((reference, REFERENCE), (counterexample, "the counterexample")):
        if path:
            will_write(path, what)
    try:
        settings |= {"ranges": pairs(_bounds)(ranges or []), "seed": seed}
    except ValueError:
        raise InputError(f"--range {' '.join(ranges or [])}: it takes NAME=LOW,HIGH") from None
    load_tensorflow()
    from eqsat.checking.equivalence import check_equivalence, save_reference
    from eqsat.files.read import load_op_libraries

    load_op_libraries(settings.pop("op_libraries", ()))
    if reference:
        settings.pop("level", None)  # It applies when the reference is checked against.
        with working("Recording"):
            save_reference(a, reference, **settings)
        say(f"Wrote {reference}.")
        return
    with working("Checking"):
        verdict = check_equivalence(a, b, rtol=rtol, atol=atol, **settings)
    lacks_proof = require is Evidence.PROVED and verdict.status == "tested"
    status = EXIT_STATUS["unknown" if lacks_proof else verdict.status]
    if as_json:
        print(json.dumps(verdict.to_dict(), indent=2))
    else:
        first, *details = str(verdict).splitlines()
        details += ["  but not proved, as required"] * lacks_proof
        say(first, _STYLES[status])
        for line in details:
            say(line)
    if counterexample and verdict.counterexample:
        verdict.counterexample.save(counterexample)
    raise typer.Exit(status)


def _bounds(text: str) -> tuple[float, float]:
    low, high = text.split(",")
    return float(low), float(high)
