"""Finds a corpus's files in a local copy, be that a folder, a zip file or the file itself."""

import io
import re
import zipfile
from pathlib import Path

from doctor.errors import DoctorError

# Unpacked. The largest of the corpora that come zipped is 19 MB.
MAX_ARCHIVE_BYTES = 200_000_000


def texts_in(copy: Path, wanted: str, archives: str) -> list[tuple[str, str]]:
    """The path and text of each file whose path ends in the pattern `wanted`.

    If there is none, the zip files whose paths end in `archives` are searched.
    """
    try:
        found = [(str(path), path.read_bytes()) for path in files_in(copy, wanted)]
        for archive in [copy] if zipfile.is_zipfile(copy) else files_in(copy, archives):
            found = found or _members(archive, wanted, archives)
        return [(name, content.decode("utf-8-sig")) for name, content in found]
    except (zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise DoctorError(f"The copy at {copy} is damaged: {error}.") from None


def files_in(copy: Path, wanted: str) -> list[Path]:
    if not copy.exists():
        raise DoctorError(f"There is no file or folder at {copy}.")
    files = sorted(copy.rglob("*")) if copy.is_dir() else [copy]
    return [file for file in files if _ends_in(file.absolute().as_posix(), wanted)]


def _members(archive: Path, wanted: str, archives: str) -> list[tuple[str, bytes]]:
    """DailyDialog's first archive holds one more for each split."""
    found = _unpacked(archive, str(archive), wanted)
    for name, inner in () if found else _unpacked(archive, str(archive), archives):
        found = found or _unpacked(io.BytesIO(inner), name, wanted)
    return found


def _unpacked(archive: Path | io.BytesIO, name: str, wanted: str) -> list[tuple[str, bytes]]:
    with zipfile.ZipFile(archive) as zipped:
        members = [member for member in zipped.infolist() if _ends_in(member.filename, wanted)]
        if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
            raise DoctorError(f"{name} unpacks to more than {MAX_ARCHIVE_BYTES:,} bytes.")
        return [(f"{name}/{member.filename}", zipped.read(member)) for member in members]


def _ends_in(path: str, pattern: str) -> bool:
    return bool(re.search(f"(?:^|/)(?:{pattern})$", path))
