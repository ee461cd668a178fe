"""Working in the child of `os.fork()`, as in a `multiprocessing.Pool`.

Such a child has the parent's thread pools without their threads, so work given to one never ends.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from eqsat.isolation import Interpreter
from eqsat.resources import naming_shortages
from eqsat.tfapi.eager import has_started

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

EGGLOG = "eqsat._egglog"
"""The name in `sys.modules` under which the e-graph keeps egglog's bindings."""

_pools_owner: int | None = None
"""The first process of this line that forked while it had pools."""


def fork_safe(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """For a public call. Where this process has lost threads, it runs in a new interpreter."""

    @wraps(function)
    @naming_shortages()
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        if not has_lost_threads():
            return function(*arguments, **keywords)
        with closing(Interpreter()) as interpreter:
            return interpreter.call(call, *arguments, **keywords)

    return call


def has_lost_threads() -> bool:
    if _pools_owner not in (None, os.getpid()):
        return True
    # The fork may have come before this module was there to see it.
    is_child = sys.platform == "linux" and multiprocessing.parent_process() is not None
    return is_child and has_started() and not _has_tensorflow_threads()


def _has_tensorflow_threads() -> bool:
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # A thread may end at any moment.
            if name.read_bytes().startswith(b"tf_"):
                return True
    return False


def _before_fork() -> None:
    global _pools_owner
    # egglog starts its pool when its bindings are loaded.
    if {"egglog", EGGLOG} & sys.modules.keys() or has_started() or _has_tensorflow_threads():
        _pools_owner = _pools_owner or os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
