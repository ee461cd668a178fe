"""Make `eqsat/ops/history.json` from a folder that `dump.py` has filled for every release."""

import json
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tensorflow.core.framework.kernel_def_pb2 import KernelDef, KernelList
from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
from tensorflow.core.framework.types_pb2 import DT_FLOAT, DT_UINT64

from eqsat.ops.history import HISTORY_FILE, form_of, numbered

DTYPES = range(DT_FLOAT, DT_UINT64 + 1)


def forms(folder: Path) -> Iterator[tuple[str, str]]:
    """Each op, each attr, and each value among which an attr chooses; with what it is a part of."""
    kernels = defaultdict(list)
    for kernel in KernelList.FromString((folder / "kernels").read_bytes()).kernel:
        if kernel.device_type in ("CPU", "DEFAULT"):
            kernels[kernel.op].append(kernel)
    for op in OpList.FromString((folder / "ops").read_bytes()).op:
        yield op.name, ""
        for attr in op.attr if kernels[op.name] else ():
            yield (whole := form_of(op.name, attr.name)), op.name
            values = [*attr.allowed_values.list.s, *_dtypes(attr, kernels[op.name])]
            yield from ((form_of(op.name, attr.name, value), whole) for value in values)


def _dtypes(attr: OpDef.AttrDef, kernels: list[KernelDef]) -> set[int]:
    """Those that the op allows, and for which the CPU has a kernel."""

    def taken(kernel: KernelDef) -> set[int]:
        own = (c.allowed_values.list.type for c in kernel.constraint if c.name == attr.name)
        return {*DTYPES}.intersection(attr.allowed_values.list.type or DTYPES, *own)

    return set().union(*map(taken, kernels)) if attr.type == "type" else set()


def main() -> None:
    folders = sorted(Path(sys.argv[1]).iterdir(), key=lambda folder: numbered(folder.name))
    since: dict[str, str] = {}
    for folder in folders:
        wholes = dict(forms(folder))
        since = {form: since.get(form, folder.name) for form in wholes}
    history = {}
    for folder in folders:
        new = [f for f in since if since[f] == folder.name != since.get(wholes[f])]
        history[folder.name] = {
            "graph_version": int((folder / "graph_version").read_text()),
            "forms": textwrap.wrap(" ".join(sorted(new)), 200, break_long_words=False),
        }
    HISTORY_FILE.write_text(json.dumps(history, indent=1) + "\n")


main()
