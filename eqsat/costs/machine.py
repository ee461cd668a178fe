"""The machine that will serve a model, and what prices.json says of it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from cpuinfo import get_cpu_info

from eqsat.options import CHOICES, Options
from eqsat.tfapi.runtime import uses_onednn

PRICES_FILE = Path(__file__).with_name("prices.json")
_PRICES = json.loads(PRICES_FILE.read_text())

TABLES = _PRICES["tables"]
"""By instruction set. A CPU gets the first that lists one of its features."""

DEFAULT_TABLE = "avx512"
"""For any other CPU, and for each price that another table leaves out."""

SPEEDS = _PRICES["speeds"]
"""Of multiplying in a lower precision, against float32. The first feature that a CPU has counts."""

PASSES = _PRICES["passes"]
"""Microseconds for each element of a pass in some precision, and for the calls of kernels."""

RUNTIMES = {True: "onednn", False: "eigen"}


@dataclass(frozen=True)
class Machine:
    named_features: frozenset[str]
    """Empty if the CPU is this one."""
    table: str
    onednn: bool
    threads: int

    @classmethod
    def of(cls, options: Options) -> Self:
        """Who names the kernels or a profile gets the same prices on every machine."""
        named = frozenset(options.cpu_features)
        is_described = named or options.profile or options.onednn is not None
        features = named if is_described else _vector_extensions()
        fitting = (name for name in TABLES if not features.isdisjoint(TABLES[name]["features"]))
        onednn = uses_onednn() if options.onednn is None else options.onednn
        return cls(named, next(fitting, DEFAULT_TABLE), onednn, options.threads)

    @property
    def runtime(self) -> str:
        return RUNTIMES[self.onednn]

    @property
    def prices(self) -> Mapping[str, float]:
        """Microseconds for one unit of each kind of work. A kind that is missing is free."""
        return TABLES[DEFAULT_TABLE][self.runtime] | TABLES[self.table][self.runtime]

    @property
    def features(self) -> frozenset[str]:
        return self.named_features or this_cpu()[1]

    @property
    def has_bfloat16(self) -> bool:
        return not self.features.isdisjoint(SPEEDS["bfloat16"])

    def speed(self, dtype: str) -> float:
        speeds = SPEEDS.get(dtype, {}).items()
        return next((speed for feature, speed in speeds if feature in self.features), 1.0)


@cache
def this_cpu() -> tuple[str, frozenset[str]]:
    """Its name and its features. Asking takes a second, so only tuning and lower precision do."""
    info = get_cpu_info()
    flags = {flag.replace("_", "") for flag in info.get("flags", ())}
    features = (name for name in CHOICES["cpu_features"] if name.replace("_", "") in flags)
    return info.get("brand_raw", "unknown CPU"), frozenset(features)


@cache
def _vector_extensions() -> frozenset[str]:
    """What numpy has found of this CPU, which is enough to choose a table."""
    found: Any = np.show_config(mode="dicts")["SIMD Extensions"]
    return frozenset(name.lower() for key in ("baseline", "found") for name in found.get(key, ()))
