"""Running a model as its users do: under the default runtime, with oneDNN and without."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.schedule import Schedule
from eqsat.errors import onednn_text
from eqsat.progress import Count, counting
from eqsat.running.footprint import Footprint, Usage
from eqsat.running.local import Local
from eqsat.running.session import Outcome, Session, Subject, calls_python
from eqsat.running.workers import Remote, hired
from eqsat.tfapi.runtime import Runtime, uses_onednn

SETTINGS = (True, False)
"""Of oneDNN."""
CRASHES = 2
"""After so many, a model is taken to crash on its other inputs too."""

Answers = Mapping[int, Outcome]
"""By the index of the call in a recording."""
Served = Mapping[bool, Answers]
"""By the setting."""
Keep = Callable[[int, Outcome], Outcome]
"""What to keep of the answer to a call."""


class Servers(ExitStack):
    """The workers of one check, and the sessions in them, which all end with it."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self.schedule = schedule
        ops = {op for subject in schedule.subjects for op in subject.all_ops}
        self._workers = {s: self.enter_context(hired(s, ops)) for s in SETTINGS}
        self._calls_python = calls_python(schedule.subjects)
        self._is_remote = cache(self._can_serve)
        self._kept: dict[tuple[Subject, bool], Session] = {}
        self._usage: dict[tuple[bool, int], dict[Subject, Usage]] = {}
        """What loading has taken, by the setting and the index of the first call."""
        if schedule.is_large:
            Runtime().trim()
        elif not self._calls_python:
            for worker in self._workers.values():
                worker.start()  # Both at once, so that they are ready when they are needed.

    @property
    def settings(self) -> list[bool]:
        return [*filter(self.can_try, SETTINGS)]

    @property
    def notes(self) -> list[str]:
        missed = [onednn for onednn in SETTINGS if onednn not in self.settings]
        cause = "no other process here can run the model so"
        return [f"not served with {onednn_text(*missed)}: {cause}"] if missed else []

    @property
    def footprint(self) -> Footprint | None:
        """After the same call under one setting, which is this process's if there is a choice."""
        for key in sorted(self._usage, key=lambda key: (key[0] != uses_onednn(), key)):
            before, after = map(self._usage[key].get, self.schedule.subjects)
            if before and after:
                return Footprint.of(before, after)
        return None

    def can_try(self, onednn: bool) -> bool:
        """What no worker can run is served in this process."""
        return self._is_remote(onednn) or onednn == uses_onednn()

    def session(self, subject: Subject, onednn: bool, seconds: float, *, served: bool) -> Session:
        def where() -> Local | Remote:
            if not self._is_remote(onednn):
                return Local()
            if self.schedule.is_large and not (self._kept and onednn == uses_onednn()):
                self._workers[onednn].shrink()
            return self._workers[onednn].runtime()

        return self.enter_context(Session(subject, where, served=served, seconds=seconds))

    def written(self, subject: Subject, seconds: float) -> Session:
        onednn = self.schedule.written_with_onednn
        self.can_try(onednn)  # The start of a worker is no step of the model.
        return self.session(subject, onednn, seconds, served=False)

    @contextmanager
    def keeping(self, subjects: Sequence[Subject], recording: Recording) -> Iterator[list[Session]]:
        """Meanwhile these stay loaded, once they are served under this process's setting."""
        keys = [(subject, uses_onednn()) for subject in subjects]
        self._kept = {key: self.session(*key, recording.seconds, served=True) for key in keys}
        yield [*self._kept.values()]
        while self._kept:
            self._kept.popitem()[1].close()

    def serve(
        self,
        subject: Subject,
        recording: Recording,
        calls: Sequence[int] | None = None,
        settings: Sequence[bool] = SETTINGS,
        keep: Keep | None = None,
    ) -> Served:
        """Under each setting, the answers to these calls, or to all that are judged as served."""
        calls, settings = recording.served_calls if calls is None else calls, sorted(settings)

        def answers(onednn: bool) -> Answers | None:
            if not self.can_try(onednn):
                return None
            return self._answers(subject, recording, calls, onednn, keep, count)

        threads = ThreadPoolExecutor(1 if self.schedule.is_large else len(settings))
        try:
            with counting("call", len(calls) * len(settings)) as count:
                found = dict(zip(settings, threads.map(answers, settings), strict=True))
        except BaseException:
            for worker in self._workers.values():
                worker.dismiss()
            raise
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        return {onednn: of for onednn in SETTINGS if (of := found.get(onednn)) is not None}

    def sample(
        self, subject: Subject, recording: Recording, calls: Sequence[int], like: Subject
    ) -> Served:
        """Under one setting: that which suits the model which it is `like`, if that can be had."""
        onednn = self.schedule.samples_with_onednn(like, recording, calls)
        setting = onednn if self.can_try(onednn) else not onednn
        return self.serve(subject, recording, calls, [setting])

    def _can_serve(self, onednn: bool) -> bool:
        if self.schedule.is_large:  # It starts again only to look into an answer that is off.
            self._workers[not onednn].stop()
        return not self._calls_python and self._workers[onednn].can_serve()

    def _answers(
        self,
        subject: Subject,
        recording: Recording,
        calls: Sequence[int],
        onednn: bool,
        keep: Keep | None,
        count: Count,
    ) -> Answers:
        kept = self._kept.get((subject, onednn))
        runner = kept or self.session(subject, onednn, recording.seconds, served=True)
        answers, crashes = {}, 1
        for index in calls:
            if recording.stateful:
                if not runner.failure and len(recording.leading_to(index)) == 1:
                    runner.reset()
            elif runner.failure and runner.failure.crashed and crashes < CRASHES:
                crashes += 1
                runner.close()
            call = recording.calls[index]
            answer = runner.call(call.entry, call.probe.feeds)
            answers[index] = keep(index, answer) if keep else answer
            count.advance()
        if runner.usage:
            self._usage.setdefault((onednn, calls[0]), {}).setdefault(subject, runner.usage)
        if not kept:
            runner.close()
        return answers


def with_answers(recording: Recording, answers: Served) -> Recording:
    """The recording, with what its own model answers as served."""
    calls = [
        replace(call, served={onednn: of[index] for onednn, of in answers.items() if index in of})
        for index, call in enumerate(recording.calls)
    ]
    return replace(recording, calls=calls)
