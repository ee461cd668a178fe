"""Temporary folders: the SavedModel that stands in for a Keras model, and a result's variables."""

from pathlib import Path
from typing import Any

from eqsat.scratch import Scratch


class Export(Scratch):
    """A folder that lasts as long as any model that reads from it."""

    def __init__(self, name: str, files: dict[Path, bytes] | None = None) -> None:
        super().__init__()
        self.name = name
        """What its user calls the Keras model."""
        for file, content in (files or {}).items():
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_bytes(content)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process may outlive this one, and gets a folder of its own."""
        files = filter(Path.is_file, self.folder.rglob("*"))
        return Export, (self.name, {f.relative_to(self.folder): f.read_bytes() for f in files})
