"""Telling that the machine has run out of something from a fault of a model or a rule."""

import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from eqsat.errors import EqsatError, ResourceError, VerificationError

# By their words, since TensorFlow, Keras and a dying process hand on no more than those.
_NO_SPACE = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|No usable temporary directory"
)
_NO_MEMORY = re.compile(
    r"MemoryError|bad_alloc|OOM when allocating|[Cc]annot allocate memory|[Mm]emory allocation"
    r"|start new thread|pthread_create|failed to map segment|Resource temporarily unavailable"
    r"|received an exception:Status: 1,"  # oneDNN's out_of_memory.
)


def shortage(words: str) -> ResourceError | None:
    """The error to raise, if these words of a failure tell of too little space or memory."""
    if "assertion failed" in words or asks_too_much(words):  # Those are the model's own.
        return None
    if found := _NO_SPACE.search(words):
        folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
        return ResourceError(
            f"cannot write temporary files in {folder}: {found[0]}; they need room for the "
            "model's weights, so free some, or set TMPDIR to another folder"
        )
    return lack_of_memory() if _NO_MEMORY.search(words) else None


def asks_too_much(words: str) -> bool:
    """Whether a model has asked for a tensor that this machine could never hold."""
    shape = re.search(r"OOM when allocating tensor with shape\[([\d,]+)\]", words)
    return bool(
        shape and 8 * math.prod(map(int, shape[1].split(","))) > psutil.virtual_memory().total
    )


def lack_of_memory() -> ResourceError:
    if cap := memory_cap():
        return ResourceError(
            f"out of memory under a limit of {cap / 1e9:.1f} GB (ulimit -v or -d), which also "
            "counts what TensorFlow reserves and never uses; raise the limit"
        )
    return ResourceError("out of memory, or of threads")


def cores() -> int:
    """Those that this process may run on."""
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return found or 1


def memory_cap() -> int | None:
    """In bytes. Only Linux and FreeBSD enforce one."""
    kinds = ("RLIMIT_AS", "RLIMIT_DATA") if hasattr(psutil, "RLIMIT_AS") else ()
    limits = (psutil.Process().rlimit(getattr(psutil, kind))[0] for kind in kinds)
    return min((limit for limit in limits if limit != psutil.RLIM_INFINITY), default=None)


def is_near_the_cap() -> bool:
    """Then a crash or an odd error may be an allocation that failed, and that nothing checked."""
    cap = memory_cap()
    return cap is not None and psutil.Process().memory_info().vms > cap / 2


def raise_if_short(error: BaseException) -> None:
    """For whoever would otherwise put this error down to a model or a rule."""
    if isinstance(error, ResourceError):
        raise error
    if isinstance(error, VerificationError):
        return
    names_its_file = isinstance(error, EqsatError) and str(error).startswith("cannot write")
    if not names_its_file and (short := shortage(f"{type(error).__name__}: {error}")):
        raise short from error


@contextmanager
def naming_shortages() -> Iterator[None]:
    """Around a public call: whichever library has run short, the error is a ResourceError."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in egglog is no Exception.
        raise_if_short(error)
        if not isinstance(error, EqsatError) and is_near_the_cap():
            raise ResourceError(f"{error!r}; probably {lack_of_memory()}") from error
        raise
