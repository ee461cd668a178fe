"""Filling this machine's profile."""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from platformdirs import user_cache_path

from eqsat.costs import Kernel, Machine
from eqsat.costs.machine import this_cpu
from eqsat.costs.profile import ANY_OP, Host, Profile
from eqsat.errors import InputError
from eqsat.options import Options
from eqsat.tfapi import tf
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.kernels import time_of

log = logging.getLogger(__name__)

Times = dict[str, float | None]


class Estimate(NamedTuple):
    chain: Sequence[Kernel]
    microseconds: float


def open_profile(options: Options) -> tuple[Path, Profile]:
    """The one that was named, or the user's cached one for this machine. It may be new."""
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
    path = options.profile or user_cache_path("eqsat") / f"profile-{digest}.json"
    profile = Profile.read(path) if path.exists() else new
    if profile.machine != host:
        raise InputError(
            f"{path} was measured with {profile.machine}, and this is {host}; "
            "name another file, or use this one without tuning"
        )
    return path, profile


def extend_profile(
    path: Path, profile: Profile, estimates: Mapping[str, Estimate], deadline: float
) -> Profile:
    """Measure what the profile lacks, the dearest first, while there is time; and save it."""
    wanted = [key for key in estimates if key not in profile.microseconds]
    wanted.sort(key=lambda key: -estimates[key].microseconds)
    found = {}
    for done, key in enumerate(wanted):
        if time.monotonic() > deadline:
            break
        chain = estimates[key].chain
        log.debug("measuring %s", chain[0].op, extra={"progress": (done, len(wanted))})
        found[key] = time_of(chain, profile.machine.threads)
    return save_times(path, profile, found, estimates) if found else profile


def save_times(
    path: Path, profile: Profile, found: Times, estimates: Mapping[str, Estimate]
) -> Profile:
    # Another model of a batch may have added to the file in the meantime.
    profile = Profile.read(path) if path.exists() else profile
    times = dict(sorted((profile.microseconds | found).items()))
    factors = profile.factors | _factors(times, estimates)
    profile = profile.model_copy(update={"microseconds": times, "factors": factors})
    profile.write(path)
    return profile


def _factors(times: Times, estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Without them, a machine slower than the fitted one would favour what was not measured."""
    ratios = defaultdict(list)
    for key, (chain, fitted) in estimates.items():
        if measured := times.get(key):
            for op in (chain[0].op, ANY_OP):
                ratios[op].append(measured / fitted)
    return {op: median(found) for op, found in sorted(ratios.items())}
