"""Which format a file has."""

import re
from pathlib import Path

from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._read.formats import BY_SUFFIX, FORMATS, TEXT, Format, store_of
from dyads._read.unpack import Content, unpacked, zip_archive

_NOT_READ = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".mat", ".rds", ".rdata"),
    *(".db", ".sqlite", ".tar"),
)


def stored_format(path: Path) -> Format | None:
    """Of a folder, or of a file that is neither compressed nor a pipe, if its first bytes tell."""
    if store := store_of(path):
        return store[0]
    if not path.is_dir():
        return _by_signature(_start(path)) if path.is_file() else None
    for kind in FORMATS:
        if kind.in_folder and any(path.glob(kind.in_folder)):
            return kind
    known = " or ".join(kind.name for kind in FORMATS if kind.in_folder)
    raise InputError(f"{str(path)!r} is a folder, and not one of {known} files. Name a file in it.")


def recognised(path: Path) -> tuple[Format, Content]:
    """By the first bytes, then by the name. The default is text. ``-`` is standard input."""
    if str(path) != "-" and (kind := stored_format(path)):
        return kind, path
    return _of_content(path, *unpacked(path))


def _of_content(path: Path, content: Content, name: str) -> tuple[Format, Content]:
    start, suffix = _start(content), Path(name.lower()).suffix
    if start.startswith(b"PK\x03\x04"):
        return _of_archive(path, content)
    kind = _by_signature(start) or BY_SUFFIX.get(suffix)
    if (kind is None and suffix in _NOT_READ) or (kind and kind.nested):
        known = ", ".join(each.name for each in FORMATS)
        what = "compressed stores" if kind else f"{suffix} files"
        raise InputError(f"dyads reads {known}, but not {what}. Save the table as one of those.")
    return kind or TEXT, content


def _of_archive(path: Path, content: Content) -> tuple[Format, Content]:
    with zip_archive(content, path) as archive:
        members = [x for x in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", x)]
        for kind in FORMATS:
            if kind.zip_member and any(re.fullmatch(kind.zip_member, name) for name in members):
                return kind, content
        if len(members) != 1 or members[0].lower().endswith(".zip"):
            raise InputError(
                f"{str(path)!r} is a zip archive of {listing(members)}. Unpack it first."
            )
        return _of_content(path, archive.read(members[0]), members[0])


def _start(content: Content) -> bytes:
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = file.read(32)
    return content[:32].removeprefix(b"\xef\xbb\xbf")


def _by_signature(start: bytes) -> Format | None:
    return next((x for x in FORMATS if x.signature and start.startswith(x.signature)), None)
