"""An offline optimizer for TensorFlow models, built on equality saturation."""

from importlib import import_module
from typing import TYPE_CHECKING

from eqsat.errors import EqsatError

if TYPE_CHECKING:
    from eqsat.authoring.pass_pipeline import OptimizationPipeline
    from eqsat.batch.running import optimize_batch
    from eqsat.checking.equivalence import check_equivalence
    from eqsat.checking.verdict import Verdict
    from eqsat.passes.nodes import create_node
    from eqsat.passes.registry import PassRegistry
    from eqsat.passes.rewriting import PatternRewritePass
    from eqsat.pipeline import optimize, optimize_file
    from eqsat.result import Result
    from eqsat.rules import Any, CommutativeOp, ConstValue, Op, Variadic

__all__ = [
    "Any",
    "CommutativeOp",
    "ConstValue",
    "EqsatError",
    "Op",
    "OptimizationPipeline",
    "PassRegistry",
    "PatternRewritePass",
    "Result",
    "Variadic",
    "Verdict",
    "check_equivalence",
    "create_node",
    "optimize",
    "optimize_batch",
    "optimize_file",
]

# Importing TensorFlow takes seconds, which `eqsat --help` should not have to wait for.
_HOMES = {
    "eqsat.batch.running": ("optimize_batch",),
    "eqsat.checking.equivalence": ("check_equivalence",),
    "eqsat.checking.verdict": ("Verdict",),
    "eqsat.passes.nodes": ("create_node",),
    "eqsat.authoring.pass_pipeline": ("OptimizationPipeline",),
    "eqsat.passes.registry": ("PassRegistry",),
    "eqsat.passes.rewriting": ("PatternRewritePass",),
    "eqsat.pipeline": ("optimize", "optimize_file"),
    "eqsat.result": ("Result",),
    "eqsat.rules": ("Any", "CommutativeOp", "ConstValue", "Op", "Variadic"),
}


def __getattr__(name: str) -> object:
    if name in ("rules", "testing"):
        return import_module(f"eqsat.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'eqsat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
