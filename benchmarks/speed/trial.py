"""One model under one setting. Each step keeps its result in a file, and is done only once."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.export import export
from benchmarks.speed.forms import OUTPUT, RIVALS, Request
from eqsat.atomic import atomic_path
from eqsat.costs.machine import RUNTIMES
from eqsat.files import Model, read_model, write_model
from eqsat.reports.report import Census
from eqsat.running.race import Race, Untimed
from eqsat.running.session import Failure, Session
from eqsat.running.subjects import MAIN, graph_subject
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import latencies_of

SECONDS_A_CONTENDER = 0.3
RUNTIME = RUNTIMES[uses_onednn()]


@dataclass(frozen=True)
class Trial:
    name: str
    models: Path
    results: Path
    threads: int

    def prepare(self, rival: str) -> dict[str, Any]:
        """Make the rival's form of the model, and see that it gives the original's answer."""
        file = self._form_file(rival)
        notes = file.with_suffix(".json")
        if not notes.exists():
            start = time.process_time()
            form = RIVALS[rival](self._original.graph, self._request, self.threads)
            found: dict[str, Any] = {"seconds": time.process_time() - start}
            nodes = Census.of([form.graph]).nodes / Census.of(self._original.graphs).nodes
            found |= {"nodes_kept": nodes, "predicted": form.predicted}
            write_model(Model(form.graph), file)
            _save(notes, found | {"failure": self._failure(Model(form.graph))})
        return json.loads(notes.read_text())

    def time(self, rivals: Sequence[str], sessions: int) -> None:
        file = self.results / f"{self.name}.{RUNTIME}.{self.threads}.json"
        if file.exists():
            return
        forms = {rival: self.prepare(rival) for rival in rivals}
        running = [rival for rival, form in forms.items() if not form["failure"]]
        models = [self._original, *(read_model(self._form_file(rival)) for rival in running)]
        seconds = SECONDS_A_CONTENDER * len(models)
        heats = Race(seconds, sessions).run([*map(self._session, models)], MAIN, self._request)
        latencies = latencies_of([*heats], self.threads)
        for rival, latency in zip(running, latencies, strict=True):
            forms[rival] |= asdict(latency)
        setting = {"model": self.name, "runtime": RUNTIME, "threads": self.threads}
        _save(file, {"version": 1, **setting, "forms": forms})

    def _form_file(self, rival: str) -> Path:
        setting = {"eqsat": RUNTIME, "tuned": f"{RUNTIME}.{self.threads}"}
        return self.results / "forms" / f"{self.name}.{rival}.{setting.get(rival, 'any')}.pb"

    @cached_property
    def _original(self) -> Model:
        file = self.models / f"{self.name}.pb"
        if not file.exists():
            export(self.name, file, file.with_suffix(".npz"))
        return read_model(file)

    @cached_property
    def _request(self) -> Request:
        assert self._original.path
        return dict(np.load(self._original.path.with_suffix(".npz")))

    @cached_property
    def _wanted(self) -> np.ndarray:
        return self._answer(self._original)

    def _session(self, model: Model) -> Session:
        subject = graph_subject(model, self._request, [OUTPUT])
        return Session(subject, served=True, threads=self.threads)

    def _failure(self, form: Model) -> str | None:
        try:
            got = self._answer(form)
        except Untimed as error:
            return str(error)[:200]
        want = self._wanted
        is_close = np.allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
        return None if is_close else "it gives another answer"

    def _answer(self, model: Model) -> np.ndarray:
        with self._session(model) as session:
            if isinstance(outcome := session.call(MAIN, self._request), Failure):
                raise Untimed(outcome.message)
        return np.array([*outcome.values()])


def _save(file: Path, data: dict[str, Any]) -> None:
    with atomic_path(file) as staged:
        staged.write_text(json.dumps(data, indent=1))
