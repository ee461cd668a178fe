"""Writing to a person's terminal."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

console = Console(highlight=False, markup=False, emoji=False)
errors = Console(highlight=False, markup=False, emoji=False, stderr=True, soft_wrap=True)

QUIET_SECONDS = 30


def plain(text: object, style: str = "") -> Text:
    """Names and messages as one line of text, whatever they hold."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)), style)


def say(text: object, style: str = "") -> None:
    """One line, which is left for the terminal to wrap."""
    console.print(plain(text, style), soft_wrap=True)


def fail(error: Exception) -> None:
    errors.print(Text.assemble(("error: ", "bold red"), plain(error)))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        errors.print(
            plain(record.getMessage(), "yellow" if record.levelno > logging.INFO else "dim")
        )


def start_logging(verbosity: int) -> None:
    log = logging.getLogger("eqsat")
    log.setLevel(logging.DEBUG)
    shown = (logging.WARNING, logging.INFO, logging.DEBUG)[min(verbosity, 2)]
    log.handlers, log.propagate = [_Handler(shown)], False


class _Progress(logging.Handler):
    """Shows the latest log line beside a spinner, or now and then where none can be shown."""

    def __init__(self, task: str) -> None:
        super().__init__()
        self.task, self.status = task, errors.status(task)
        self.began = self.printed = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        line = plain(f"{self.task}, {now - self.began:.0f} s: {record.getMessage()}")
        shown = Table.grid(padding=(0, 1))
        done, total = getattr(record, "progress", (0, 0))
        shown.add_row(*[ProgressBar(total, done, width=30)] * bool(total), line)
        self.status.update(shown)
        if not errors.is_terminal and now - self.printed > QUIET_SECONDS:
            self.printed = now
            errors.print(line)


@contextmanager
def working(task: str) -> Iterator[None]:
    log, progress = logging.getLogger("eqsat"), _Progress(task)
    log.addHandler(progress)
    try:
        with progress.status:
            yield
    finally:
        log.removeHandler(progress)
