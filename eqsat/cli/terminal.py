"""Writing to a person's terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from eqsat.progress import PROGRESS, Task, tracked

console = Console(highlight=False, markup=False, emoji=False)
errors = Console(highlight=False, markup=False, emoji=False, stderr=True, soft_wrap=True)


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
        style = "yellow" if record.levelno >= logging.WARNING else "dim"
        errors.print(plain(record.getMessage(), style))


def start_logging(verbosity: int) -> None:
    """A terminal shows progress beside a spinner, and a log as lines."""
    log = logging.getLogger("eqsat")
    log.setLevel(logging.DEBUG)
    quiet = logging.WARNING if errors.is_terminal else PROGRESS
    shown = (quiet, logging.INFO, logging.DEBUG)[min(verbosity, 2)]
    log.handlers, log.propagate = [_Handler(shown)], False


@dataclass
class _Status:
    """Is asked for its text whenever the spinner turns."""

    task: Task
    name: str

    def __rich__(self) -> Text:
        return plain(f"{self.task}{f', {self.name}' * (self.name != self.task.name)}")


@contextmanager
def working(name: str) -> Iterator[None]:
    """A task with a spinner. Within another task, the name is that of its current part."""
    with tracked(name) as task, errors.status(_Status(task, name)):
        yield
