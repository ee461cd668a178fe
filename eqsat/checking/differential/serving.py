"""Running a model as its users do: under the default runtime, with oneDNN and without."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

from eqsat.checking.differential.record import Recording
from eqsat.checking.inputs.effort import is_large
from eqsat.checking.verdict import settings_text
from eqsat.running.footprint import Usage
from eqsat.running.session import PATIENCE, SECONDS, Failure, Outcome, Session, Subject
from eqsat.running.workers import Worker, dismiss, hire, release
from eqsat.tfapi.runtime import Runtime, uses_onednn
from rewrites.ops import names

SETTINGS = (True, False)
"""Of oneDNN."""
CRASHES = 2
"""After so many, a model is taken to crash on its other inputs too."""

Answers = Mapping[int, Outcome]
"""By the index of the call in a recording."""
Keep = Callable[[int, Outcome], Outcome]
"""What to keep of the answer to a call."""

_PYTHON = names("PyFunc PyFuncStateless EagerPyFunc")


class Servers:
    """The workers of one check. They start at once, so that they are ready when they are needed.

    For a large model, only one lives at a time.
    """

    def __init__(self, *subjects: Subject) -> None:
        self._ops = {op for subject in subjects for op in subject.all_ops}
        self._calls_python = any(subject.ops & _PYTHON for subject in subjects)
        self.is_large = any(is_large(subject.flows.values()) for subject in subjects)
        self.in_eigen = False
        """Whether models run as written in a worker without oneDNN."""
        self.seconds: float = PATIENCE * SECONDS
        """The deadline of a small model, unless it is the first as written."""
        self.usage: dict[tuple[Subject, bool, int], Usage] = {}
        """What loading has taken, by the setting and the index of the first call."""
        self._threads = {onednn: ThreadPoolExecutor(1) for onednn in SETTINGS}
        self._busy: set[Worker] = set()
        self._is_over = False
        self.is_remote = cache(self._can_serve)
        for onednn in () if self._calls_python or self.is_large else SETTINGS:
            release(hire(onednn))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        for thread in self._threads.values():
            thread.shutdown(wait=False, cancel_futures=True)
        for worker in [*self._busy]:
            worker.kill()

    @property
    def settings(self) -> list[bool]:
        return [*filter(self._can_try, SETTINGS)]

    @property
    def notes(self) -> list[str]:
        missed = [onednn for onednn in SETTINGS if onednn not in self.settings]
        cause = "no other process here can run the model so"
        return [f"not served with {settings_text(missed)}: {cause}"] if missed else []

    def serve(
        self,
        subject: Subject,
        recording: Recording,
        calls: Sequence[int] | None = None,
        settings: Sequence[bool] = SETTINGS,
        keep: Keep | None = None,
    ) -> dict[bool, Future[Answers]]:
        """Under each setting, the answers to these calls, or to all that are judged as served."""
        answers, calls = {}, recording.served_calls if calls is None else calls
        for onednn in filter(self._can_try, sorted(settings)):
            answer = partial(self._answer, subject, recording, calls, onednn, keep)
            asked = self._threads[onednn].submit(answer)
            answers[onednn] = asked
            if self.is_large:
                asked.result()
        return {onednn: answers[onednn] for onednn in SETTINGS if onednn in answers}

    @contextmanager
    def session(
        self, subject: Subject, onednn: bool, *, optimizers: bool, seconds: float | None = None
    ) -> Iterator[Session]:
        """It takes a worker only once it is used."""
        seconds = seconds or self.seconds
        with ExitStack() as stack:
            later: Any = _Later(lambda: stack.enter_context(self._worker(onednn)))
            worker = later if self.is_remote(onednn) else None
            with Session(subject, optimizers=optimizers, seconds=seconds, worker=worker) as runner:
                yield runner

    @contextmanager
    def written(self, subject: Subject, seconds: float) -> Iterator[Session]:
        """As written: in this process, unless `in_eigen`."""
        if self.in_eigen:
            with self.session(subject, False, optimizers=False, seconds=seconds) as runner:
                yield runner
            return
        with Session(subject, seconds=seconds) as runner:
            yield runner
        if self.is_large:
            Runtime().trim()

    @contextmanager
    def _worker(self, onednn: bool) -> Iterator[Worker]:
        if self.is_large:
            dismiss(not onednn)
            Runtime().trim()
        worker = hire(onednn)
        self._busy.add(worker)
        try:
            if self._is_over:
                raise CancelledError
            worker.learn(self._ops)
            yield worker
            if self.is_large:
                worker.shrink()
        finally:
            self._busy.remove(worker)
            release(worker)

    def _can_try(self, onednn: bool) -> bool:
        """What no worker can run is served in this process."""
        return self.is_remote(onednn) or onednn == uses_onednn()

    def _can_serve(self, onednn: bool) -> bool:
        if not self._calls_python:
            with self._worker(onednn) as worker:
                return worker.learn(self._ops)
        return False

    def _answer(
        self,
        subject: Subject,
        recording: Recording,
        pending: Sequence[int],
        onednn: bool,
        keep: Keep | None,
    ) -> Answers:
        answers: dict[int, Outcome] = {}
        for _ in range(CRASHES):
            with self.session(subject, onednn, optimizers=True) as runner:
                found, usage = _until_it_breaks(runner, recording, pending, keep)
            if usage:
                self.usage.setdefault((subject, onednn, pending[0]), usage)
            answers |= found
            pending = [index for index in pending if index not in answers]
            if not pending or recording.stateful or _last(answers).timed_out:
                break
        return answers | {index: _last(answers) for index in pending}


class _Later:
    """Stands for a worker, which is hired when something is first asked of it."""

    def __init__(self, hire: Callable[[], Worker]) -> None:
        self._hire = cache(hire)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hire(), name)


def with_answers(recording: Recording, answers: Mapping[bool, Answers]) -> Recording:
    """The recording, with what its own model answers as served."""
    calls = [
        replace(call, served={onednn: of[index] for onednn, of in answers.items() if index in of})
        for index, call in enumerate(recording.calls)
    ]
    return replace(recording, calls=calls)


def _until_it_breaks(
    runner: Session, recording: Recording, indices: Sequence[int], keep: Keep | None
) -> tuple[Answers, Usage | None]:
    answers, usage = dict[int, Outcome](), None
    for index in indices:
        call = recording.calls[index]
        if recording.stateful and len(recording.leading_to(index)) == 1:
            runner.reset()
        answer, spent = runner.first_call(call.entry, call.probe.feeds)
        answers[index], usage = keep(index, answer) if keep else answer, usage or spent
        if isinstance(answer, Failure) and (answer.crashed or answer.timed_out):
            break
    return answers, usage


def _last(answers: Answers) -> Failure:
    failure = answers[max(answers)]
    assert isinstance(failure, Failure)
    return failure
