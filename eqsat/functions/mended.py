"""Telling where the runtime got the original wrong and gets the result right."""

from collections.abc import Iterable

from rewrites.runtime.entries import BOTH, ONEDNN, Entry

CHANGE = "production answers will change"
LISTED = 3

_SETTINGS = {ONEDNN: " with oneDNN on", BOTH - ONEDNN: " with oneDNN off", BOTH: ""}


class Mended:
    """The original's nodes, by the hazard that the result no longer has."""

    def __init__(self) -> None:
        self._roots: dict[Entry, dict[str, None]] = {}

    def add(self, entry: Entry, roots: Iterable[str]) -> None:
        for root in roots:
            self._roots.setdefault(entry, {})[root] = None

    @property
    def notes(self) -> tuple[str, ...]:
        """A pattern matches unless it is proven safe, so they do not claim that it has struck."""
        return tuple(
            f"{CHANGE} wherever TensorFlow gets {_nodes([*roots])} of the original wrong"
            f"{_SETTINGS[entry.runtimes]}: the result computes what the graph says "
            f"({entry.name}: {entry.cause})"
            for entry, roots in self._roots.items()
        )


def changes_answers(notes: Iterable[str]) -> bool:
    return any(note.startswith(CHANGE) for note in notes)


def _nodes(names: list[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return f"node{'s' * (len(names) > 1)} {', '.join(map(repr, names[:LISTED]))}{more}"
