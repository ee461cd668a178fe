"""Filling this machine's profile."""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from platformdirs import user_cache_path

from eqsat.atomic import atomic_path
from eqsat.costs import Kernel, Machine
from eqsat.costs.machine import this_cpu
from eqsat.costs.profile import ANY_OP, Host, Profile
from eqsat.errors import InputError
from eqsat.options import Options
from eqsat.progress import counted
from eqsat.tfapi import tf
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.kernels import time_of

log = logging.getLogger(__name__)

Times = dict[str, float | None]


class Estimate(NamedTuple):
    chain: Sequence[Kernel]
    microseconds: float


class ProfileFile:
    """The one that was named, or the user's cached one for this machine. It may be new."""

    def __init__(self, options: Options) -> None:
        machine = Machine.of(options)
        if machine.onednn != uses_onednn():
            raise InputError(
                "tuning measures the kernels of this process; "
                f"start it with TF_ENABLE_ONEDNN_OPTS={int(machine.onednn)}"
            )
        cpu, version = this_cpu()[0], tf.__version__
        host = Host(cpu=cpu, tensorflow=version, onednn=machine.onednn, threads=machine.threads)
        new = Profile(version=1, machine=host)
        digest = hashlib.sha256(new.model_dump_json().encode()).hexdigest()[:12]
        self._path = options.profile or user_cache_path("eqsat") / f"profile-{digest}.json"
        self.profile = Profile.read(self._path) if self._path.exists() else new
        if self.profile.machine != host:
            raise InputError(
                f"{self._path} was measured with {self.profile.machine}, and this is {host}; "
                "name another file, or use this one without tuning"
            )

    def extend(self, estimates: Mapping[str, Estimate], deadline: float) -> None:
        """Measure what the profile lacks, the dearest first, while there is time; and save it."""
        wanted = [key for key in estimates if key not in self.profile.microseconds]
        wanted.sort(key=lambda key: -estimates[key].microseconds)
        found = {}
        for key in counted("kernel", wanted):
            if time.monotonic() > deadline:
                break
            chain = estimates[key].chain
            log.debug("measuring %s", chain[0].op)
            found[key] = time_of(chain, self.profile.machine.threads)
        if found:
            self.save(found, estimates)

    def save(self, found: Times, estimates: Mapping[str, Estimate]) -> None:
        # Another model of a batch may have added to the file in the meantime.
        profile = Profile.read(self._path) if self._path.exists() else self.profile
        times = dict(sorted((profile.microseconds | found).items()))
        factors = profile.factors | _factors(times, estimates)
        self.profile = profile.model_copy(update={"microseconds": times, "factors": factors})
        with atomic_path(self._path) as staged:
            staged.write_text(self.profile.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _factors(times: Times, estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Without them, a machine slower than the fitted one would favour what was not measured."""
    ratios = defaultdict(list)
    for key, (chain, fitted) in estimates.items():
        if measured := times.get(key):
            for op in (chain[0].op, ANY_OP):
                ratios[op].append(measured / fitted)
    return {op: median(found) for op, found in sorted(ratios.items())}
