"""Finding the rules that a user names: in objects, modules, files and installed packages."""

import hashlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from eqsat.errors import InputError
from eqsat.passes.registry import FILE_MODULE
from eqsat.passes.rewriting import PatternRewritePass
from rewrites.language import MalformedRule, Rule

ENTRY_POINTS = "eqsat.rules"


def load_rules(sources: Iterable[Any]) -> list[Rule]:
    """Of rules, passes or their classes, modules, paths of Python files, and lists of those."""
    distinct = {id(source): source for source in _singles(list(sources))}
    return list(map(_rule_of, distinct.values()))


@cache
def installed_rules() -> tuple[Rule, ...]:
    """Those that packages offer under the entry-point group."""
    rules: list[Rule] = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            rules += load_rules([entry.load()])
        except Exception as error:  # A package's own code.
            cause = _cause(error)
            raise InputError(f"the installed rules {entry.value!r} do not load: {cause}") from error
    return tuple(rules)


def _singles(source: Any) -> Iterator[Any]:
    if isinstance(source, str | PathLike):
        yield from _singles(_run_file(Path(source)))
    elif isinstance(source, ModuleType):
        found = [value for value in vars(source).values() if _is_offered(value, source)]
        if not found:
            where = getattr(source, "__file__", source.__name__)
            raise InputError(f"{where}: defines no rule; is the @rule(...) decorator missing?")
        instantiated = set(map(type, found))
        yield from (x for x in found if not (isinstance(x, type) and x in instantiated))
    elif isinstance(source, list | tuple):
        yield from (single for item in source for single in _singles(item))
    else:
        yield source


def _is_offered(value: Any, module: ModuleType) -> bool:
    """Whether it is a rule or a pass, and not merely a base class of passes."""
    if isinstance(value, type) and issubclass(value, PatternRewritePass):
        is_own = value.__module__ == module.__name__ and not value.__subclasses__()
        return is_own or "registration" in vars(value)
    return isinstance(value, Rule | PatternRewritePass)


def _rule_of(source: Any) -> Rule:
    if isinstance(source, Rule):
        return source
    kind: Any = source if isinstance(source, type) else type(source)
    if not issubclass(kind, PatternRewritePass):
        raise InputError(f"rules takes rules, passes, modules and paths, not {source!r}")
    try:
        return (source() if isinstance(source, type) else source).as_rule()
    except Exception as error:  # A user's own code.
        raise InputError(f"{kind.__name__}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, MalformedRule) else f"{type(error).__name__}: {error}"


def _run_file(path: Path) -> ModuleType:
    """Afresh each time and without cached bytecode, since an author edits it between runs."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    module = ModuleType(f"{FILE_MODULE}{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno or 1}: SyntaxError: {error.msg}") from None
    except Exception as error:  # A user's own code.
        frames = traceback.extract_tb(error.__traceback__)
        line = [frame.lineno for frame in frames if frame.filename == str(path)][-1]
        raise InputError(f"{path}:{line}: {_cause(error)}") from error
    finally:
        del sys.modules[module.__name__]
    return module
