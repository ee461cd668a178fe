"""The errors that eqsat raises on purpose. Each message is one line that a person can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class EqsatError(Exception):
    """The base of every error that eqsat raises on purpose."""


class InputError(EqsatError):
    """A model, a name or a setting cannot be used as given."""


class RuleError(EqsatError):
    """A rule is malformed, or has failed in a strict run."""


class ResourceError(EqsatError):
    """The machine lacks space or memory, or a worker process was killed or cannot start."""


class VerificationError(EqsatError):
    """The optimized model does not agree with the original."""


class UnverifiedError(VerificationError):
    """The optimized model could not be compared with the original, in a strict run."""


def listed(names: Iterable[str], most: int) -> str:
    """The first few, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def number_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def onednn_text(*settings: bool) -> str:
    return f"oneDNN {' and '.join('on' if onednn else 'off' for onednn in settings)}"


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the near ones, or nothing."""
    names = list(known)
    near = get_close_matches(wanted, names) or [n for n in names if wanted.lower() in n.lower()][:3]
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
