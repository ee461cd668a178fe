"""The one reader of requests: from files, folders and Python objects to `Request`s."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from eqsat.errors import InputError, listed, number_of
from eqsat.files.checkpoints import listing
from eqsat.given import MORE
from eqsat.paths import files_in, matching
from eqsat.requests import rest
from eqsat.requests.endpoints import Router
from eqsat.requests.files import FORMATS, Foreign, Items, is_named_as_requests, items_in
from eqsat.requests.logs import logged
from eqsat.requests.npz import with_whole_strings
from eqsat.requests.request import Request
from eqsat.requests.sent import UNNAMED, Sent

NAMED = 6


@dataclass
class Reading:
    """The requests of one setting, and what was left out of them."""

    router: Router
    batch_size: int | None
    limits: tuple[int, float]
    """Of the requests and bytes that are read from files."""
    is_asked_for: bool = True
    """If not, a request that does not fit is passed over."""
    requests: list[Request] = field(default_factory=list)
    _ignored: dict[str, None] = field(default_factory=dict)
    _strays: list[str] = field(default_factory=list)
    _passed: Counter[str] = field(default_factory=Counter)
    """Requests, by the reason."""
    _records: list[tuple[str, bytes]] = field(default_factory=list)
    """Those that wait for a full batch."""
    _grouped: int = 0
    _bytes: int = 0
    _is_cut: bool = False

    def read(self, given: Sequence[Any]) -> "Reading":
        for number, source in enumerate(given, 1):
            if source is MORE:
                self._is_cut = True
            elif isinstance(source, Path):
                self._add_files(source)
            elif isinstance(source, bytes):
                self._add(f"record {number}", source)
            else:
                with self._naming(name := f"request {number}"):
                    self._take(name, self._sent(rest.with_bytes(source)))
        self._add_records()
        if given and self.is_asked_for and not self.requests:
            raise InputError(f"{origin_of(given) or 'requests'}: none is left: {self.remarks()[0]}")
        return self

    def remarks(self, origin: str = "") -> list[str]:
        """For the user. The first counts the requests, if they have an origin to speak of."""
        count, found = len(self.requests), []
        if count and (origin or self._is_cut):
            text = "the first " * self._is_cut + number_of(count, "request")
            text += f" from {origin}" * bool(origin)
            if self._grouped:
                text += f", as {self._grouped:,} records in batches of {self._rows()}"
                text += " (--batch-size sets that)" * (not self.batch_size)
            found.append(text)
        missing = dict.fromkeys(key for request in self.requests for key in request.missing)
        for names, what in (
            (self._ignored, "ignored, as the model has no such input"),
            (missing if origin else (), "made up where a request leaves it out"),
            (self._strays, "passed over, as it holds no requests"),
        ):
            found += [f"{listed(map(repr, names), NAMED)}: {what}"] * bool(names)
        return found + [f"{n} passed over: {why}" for why, n in self._passed.most_common(NAMED)]

    def _add_files(self, pattern: Path) -> None:
        known = len(self.requests) + len(self._records) + self._passed.total()
        for path in matching(pattern):
            for name, item in self._items(path, is_named=path == pattern):
                if len(self.requests) >= self.limits[0] or self._bytes >= self.limits[1]:
                    self._is_cut = True
                    return
                self._add(name, item)
        if known == len(self.requests) + len(self._records) + self._passed.total():
            there = f"; it has {listing(pattern)}" if pattern.is_dir() else ""
            raise InputError(f"{pattern}: holds no request{there}. Give {FORMATS}")

    def _items(self, path: Path, *, is_named: bool) -> Items:
        if is_named and not path.is_dir():
            yield from items_in(path)
            return
        for file in files_in(path):
            items = items_in(file)
            try:
                first = next(items, None)
            except InputError as error:
                is_json = isinstance(error, Foreign) and ", line " in str(error)
                if is_named_as_requests(file) and not is_json:
                    raise
                self._strays.append(file.name)
                continue
            if first and file.suffix.lower() != ".npz" and self._is_stray(first[1]):
                self._strays.append(file.name)
            elif first:
                yield first
                yield from items

    def _is_stray(self, item: Any) -> bool:
        """Such as a response, or a description of the folder."""
        names = {*rest.FORMS, *self.router.names(None)}
        return isinstance(item, Mapping) and names.isdisjoint(item)

    def _add(self, name: str, item: Any) -> None:
        with self._naming(name):
            if not isinstance(item, bytes):
                self._take(name, self._sent(item))
            elif requests := logged(item):
                for sent in requests:
                    self._take(name, sent)
            elif not self.is_asked_for:
                raise InputError("it is no PredictionLog")
            else:
                self._records.append((name, item))
                if len(self._records) >= self._rows():
                    self._add_records()

    def _sent(self, item: Any) -> Sent:
        if isinstance(item, tuple) and item:  # As Keras trains on them.
            return self._sent(item[0])._replace(extras=("labels", "weights")[: len(item) - 1])
        if not isinstance(item, Mapping):
            return Sent({UNNAMED: item})
        if odd := [key for key in item if not isinstance(key, str)]:
            raise InputError(f"the key {odd[0]!r} is no name")
        return rest.sent_in(with_whole_strings(item), self.router.names(rest.signature_in(item)))

    def _rows(self) -> int:
        shape = self.router.taking_records()[0].shape
        return 1 if shape == () else (shape and shape[0]) or self.batch_size or 1

    def _add_records(self) -> None:
        if not self._records:
            return
        (name, _), *others = self._records
        name += f" and the {len(others)} after it" * bool(others)
        batch, self._records = np.array([record for _, record in self._records], object), []
        inputs = self.router.taking_records()
        shape = (None,) if inputs[0].shape is None else inputs[0].shape
        if self.requests and shape and shape[0] not in (None, len(batch)):
            self._passed["the last records do not fill a batch"] += 1
            return
        batch = batch.reshape([len(batch), *[1] * len(shape)][: len(shape)])
        alike = [x.key for x in inputs if x.shape in (None, shape)]
        with self._naming(name):
            self._take(name, Sent(dict.fromkeys(alike, batch)))
        self._grouped += batch.size

    def _take(self, name: str, sent: Sent) -> None:
        request, ignored = self.router.request(name, sent)
        if request is None:
            self._passed["for a signature that is left out"] += 1
            return
        self.requests.append(replace(request, is_asked_for=self.is_asked_for))
        self._ignored |= dict.fromkeys(ignored)
        self._bytes += self.requests[-1].size[1]

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self.is_asked_for:
                raise InputError(f"{name}: {error}") from None
            self._passed[str(error)] += 1


def origin_of(given: Sequence[Any]) -> str:
    return listed((str(source) for source in given if isinstance(source, Path)), NAMED)
