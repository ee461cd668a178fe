"""The rule language, for `from eqsat.rules import *`. docs/writing-rules.md teaches it."""

from inspect import getmembers, ismodule

from rewrites import language
from rewrites.language import *  # noqa: F403
from rewrites.language import families, op

__all__ = ["families", "op"]
__all__ += [name for name, value in getmembers(language) if name[0] != "_" and not ismodule(value)]
