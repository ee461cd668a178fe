"""A model's folder may hold links, but not to the other files of whoever reads it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from eqsat.errors import InputError


def own_files(main: Path, names: Iterable[str]) -> list[Path]:
    """The files under these names beside a model's main file. Raises if one lies elsewhere."""
    folder = main.parent
    home, store = folder.resolve(), main.resolve().parent
    # Download caches and build tools lay a whole model out as links into one other folder.
    # One above the model's own is where it was unpacked, and holds other things.
    homes = [home] if home.is_relative_to(store) else [home, store]
    seen = {home}

    def files(path: Path) -> Iterator[Path]:
        name = path.relative_to(folder)
        if not (path.exists() and any(map(path.resolve().is_relative_to, homes))):
            raise InputError(
                f"{name} is a link that leads out of the model's folder; put a copy in its place"
            )
        if path.is_file():
            yield path
        elif not path.is_dir():
            raise InputError(f"{name} is not a regular file")
        elif path.resolve() in seen:
            raise InputError(f"{name} leads to a folder for the second time; remove the link")
        else:
            seen.add(path.resolve())
            for inner in sorted(path.iterdir()):
                yield from files(inner)

    tops = (folder / name for name in names)
    return [file for top in tops if top.is_symlink() or top.exists() for file in files(top)]
