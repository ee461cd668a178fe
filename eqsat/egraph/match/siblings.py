"""Sorting the rows of a `siblings` pattern into groups, as they arrive."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from eqsat.egraph.match.store import Row
from eqsat.egraph.terms.enodes import Term

Key = Callable[[Row], Hashable | None]


@dataclass
class Groups:
    """One pattern can match all over a graph, so a round looks only at what has changed."""

    _states: dict[Row, Hashable] = field(default_factory=dict)
    _lonely: dict[Hashable, list[Row] | None] = field(default_factory=dict)
    """The rows of each rough key while they are all of one class; None once they are not."""
    _keys: dict[Row, Hashable] = field(default_factory=dict)
    _members: dict[Hashable, set[Row]] = field(default_factory=lambda: defaultdict(set))

    def update(
        self, rows: Iterable[Row], terms: Sequence[Term], state: Key, rough_key: Key, key: Key
    ) -> list[list[Row]]:
        """File each row that is new or in a new state under its keys, if it has them.

        The dearer `key` is not asked for until rows of two classes share the rough one. Returns the
        groups that a row joined.
        """
        due: set[Row] = set()
        for row in rows:
            now = state(row)
            if self._states.get(row) == now:
                continue
            self._states[row] = now
            self._remove(row)
            if (rough := rough_key(row)) is None:
                continue
            lonely = self._lonely.setdefault(rough, [])
            eclass = terms[row[0]].eclass
            if lonely is not None and (not lonely or terms[lonely[0][0]].eclass is eclass):
                lonely.append(row)
            else:
                due.update(lonely or (), [row])
                self._lonely[rough] = None
        joined = {}
        for row in sorted(due):
            self._remove(row)
            if (rough := rough_key(row)) is not None and (fine := key(row)) is not None:
                found = self._keys[row] = (rough, fine)
                joined[found] = self._members[found]
                joined[found].add(row)
        return [sorted(members) for members in joined.values() if len(members) > 1]

    def _remove(self, row: Row) -> None:
        if row in self._keys:
            self._members[self._keys.pop(row)].remove(row)
