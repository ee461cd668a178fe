import errno
import io
import os
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from eqsat.batch.jobs import Limits
from eqsat.batch.plan import plan
from eqsat.batch.worker import Worker
from eqsat.config import Config
from eqsat.isolation import Crashed, Process, progressed


class DeadPipe(io.BytesIO):
    """As Windows has it."""

    def write(self, *_):
        raise OSError(errno.EINVAL, "Invalid argument")


@pytest.mark.usefixtures("folder")
def test_a_job_for_a_dead_worker_tells_of_its_death():
    [job] = plan([Path("models/a.pb")], Path("out"), Config(), Limits(60, None))
    worker = Worker(job)
    worker.process.call(partial(exec, "import os; os._exit = lambda _, end=os._exit: end(7)", {}))
    worker.process._popen.stdin.close()
    worker.process._popen.stdin = DeadPipe()
    with pytest.raises(Crashed, match="exit status 7"):
        worker.run(job, lambda: False)
    worker.stop()


def test_last_words_are_those_of_the_last_call():
    heard = []
    with closing(
        Process(printed=TemporaryFile(), hear=lambda *news: heard.append(news))
    ) as process:
        process.call(partial(progressed, 1, "step"))
        process.call(partial(os.write, 2, b"F0 earlier.cc:1] Check failed\n"))
        with pytest.raises(Crashed, match=r"\(exit status 3\): last$"):
            process.call(lambda: (os.write(2, b"last\n\n"), os._exit(3)))
    assert heard == [(1, "step")]
