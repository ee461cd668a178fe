"""As served, a result agrees with its original, as written, or below level 2 as served."""

from functools import cache, partial

from tests.random_graphs.agreement import has_no_answer, problem_with
from tests.random_graphs.sessions import answers, as_written
from tests.random_graphs.workers import Failure


def check_served(case, level, written, way, original, result):
    """`written` are the original's answers as written. Others are asked for only if they differ."""
    for onednn in (True, False):
        ask = partial(answers, onednn, requests=case.requests)
        others = [cache(partial(ask, as_written, case.graph))]
        others += [cache(partial(ask, way, original))] * (level < 2)
        for run, got in enumerate(ask(way, result)):
            feeds = case.program.feeds(run)
            if onednn and has_no_answer(case, feeds):
                continue
            problem = _problem(case, max(level, 2), run, got, [lambda: written, *others])
            setting = f"{way.__name__.replace('_', ' ')}, oneDNN {'on' if onednn else 'off'}"
            assert not problem, f"{setting}: {problem}"
            if isinstance(got, Failure) or isinstance(written[run], Failure):
                break  # It is open which random ops have drawn before a run fails.


def _problem(case, level, run, got, references):
    """Each output may agree with another of the references."""
    feeds, problems = case.program.feeds(run), None
    for reference in references:
        want = reference()[run]
        if isinstance(want, Failure) or isinstance(got, Failure):
            continue
        found = {
            name: problem_with(case, level, name, feeds, one, other)
            for name, one, other in zip(case.outputs, want, got, strict=True)
            if problems is None or name in problems
        }
        problems = {name: (problems or found)[name] for name in found if found[name]}
        if not problems:
            return None
    if isinstance(got, Failure) and not isinstance(want, Failure):
        return f"the result fails: {got.message}"
    return next(iter(problems.values())) if problems else None
