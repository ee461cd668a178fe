"""One recommender: its forms, and how fast each is served."""

from dataclasses import dataclass
from pathlib import Path

import eqsat
from benchmarks.recommenders.models import BATCHES, TYPICAL, export
from benchmarks.rivals import grappler_on_saved_model
from eqsat.atomic import atomic_path
from eqsat.costs.machine import RUNTIMES
from eqsat.files import read_model
from eqsat.options import Options
from eqsat.running.race import Race
from eqsat.running.requests import with_requests
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import time_models
from eqsat.tuning.throughput import Load, time_under_load

SECONDS = 1.0
"""For which the forms of one session are timed."""

THREADS_UNDER_LOAD = 2

SIGNATURE = "serving_default"
"""The only one that Grappler's form has."""


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    name: str
    models: Path
    results: Path

    def prepare(self) -> None:
        """Make the forms that are not there yet. Each must give the original's answers."""
        export(self.name, self.models)
        self.results.mkdir(parents=True, exist_ok=True)
        for rival, form in self._forms.items():
            if form.exists():
                continue
            with atomic_path(form) as staged:
                if rival == "Grappler":
                    grappler_on_saved_model(self._original, staged)
                else:
                    settings = {"example_inputs": self._requests(), "verify": False}
                    eqsat.optimize_file(self._original, staged, **settings)
                self._check(rival, staged)

    def figures(self, sessions: int, clients: int) -> dict[str, float]:
        """One result serves all batch sizes, although it was made for the typical one."""
        original = read_model(self._original)
        grappled, optimized = map(read_model, self._forms.values())

        def options(rows: int | None = None, threads: int = 1) -> Options:
            requests = self._requests(rows)
            given = Options.of(example_inputs=requests, threads=threads, signatures=SIGNATURE)
            return with_requests(original, given)[0]

        race = Race(SECONDS, sessions)
        (theirs, ours), _ = time_models(original, [grappled, optimized], options(), race)
        row = {"Original, ms": 1e3 * ours.before, "Grappler": theirs.ratio, "eqsat": ours.ratio}
        for rows in (rows for rows in BATCHES if rows != TYPICAL):
            (latency,), _ = time_models(original, [optimized], options(rows), race)
            row[f"Batch {rows:,}"] = latency.ratio
        if clients:
            loaded, load = options(threads=THREADS_UNDER_LOAD), Load(clients, sessions, SECONDS)
            (throughput,) = time_under_load(original, [optimized], loaded, load)
            row[f"{clients} clients"] = throughput.ratio
        return row

    @property
    def _original(self) -> Path:
        return self.models / self.name

    @property
    def _forms(self) -> dict[str, Path]:
        suffixes = {"Grappler": "grappler", "eqsat": f"eqsat.{RUNTIMES[uses_onednn()]}"}
        return {rival: self.results / f"{self.name}.{end}" for rival, end in suffixes.items()}

    def _requests(self, rows: int | None = None) -> Path:
        return self.models / f"{self.name}{f'.{rows}' if rows else ''}.jsonl"

    def _check(self, rival: str, form: Path) -> None:
        verdict = eqsat.check_equivalence(
            self._original, form, example_inputs=self._requests(), signatures=SIGNATURE
        )
        if not verdict:
            raise WrongAnswer(f"{self.name} with {rival}: {verdict}")
