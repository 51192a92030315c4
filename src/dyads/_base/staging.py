"""Writing files so that they appear whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from dyads._base.errors import InputError

Writer = Callable[[BinaryIO], object]


def path_from(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InputError(f"path must be the name of a file, not a {type(given).__name__}.")
    return Path(given).expanduser()


def require_free(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that could not take these files."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
        raise InputError(f"{str(existing)!r} is not a folder that can be written to. Name another.")
    sources = [Path("/dev/stdin") if str(source) == "-" else source for source in inputs]
    for target in filter(os.path.exists, (folder / name for name in names)):
        if any(map(target.samefile, filter(os.path.exists, sources))):
            obstacle = "an input"
        elif not target.is_file():
            obstacle = "a folder or a device"
        elif not os.access(target, os.W_OK):
            obstacle = "a read-only file"
        else:
            continue
        raise InputError(f"Writing {str(target)!r} would overwrite {obstacle}. Write elsewhere.")


def write_files(folder: Path, writers: Mapping[str, Writer], prefix: str = ".dyads-") -> None:
    """Each file under its name. None replaces an earlier one until all are on the disk."""
    require_free(folder, writers)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=folder) as staging:
            for name, write in writers.items():
                with Path(staging, name).open("wb") as file:
                    write(file)
                    file.flush()
                    os.fsync(file.fileno())
                if (folder / name).exists():  # a private file stays private
                    Path(staging, name).chmod((folder / name).stat().st_mode)
            for name in writers:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {str(folder)!r}: {error.strerror or error}.") from None


def write_file(path: object, write: Writer) -> None:
    target = Path(os.path.realpath(path_from(path)))  # a link stays, and its file is replaced
    write_files(target.parent, {target.name: write}, ".dyads.")  # which --out leaves alone
