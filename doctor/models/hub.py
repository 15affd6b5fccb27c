"""Finds a model's files, given a folder or a hub name, and identifies them by content."""

import fnmatch
import hashlib
import io
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, RepoFile, constants, snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
)
from rich.filesize import decimal
from tqdm import tqdm

from doctor import progress
from doctor.errors import DoctorError

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
# In order of preference. Repositories often hold the same weights in several formats.
WEIGHT_FILES = ["*model*.safetensors", "*_model*.bin"]


def fetch(name: str | Path, revision: str | None = None) -> Path:
    """The folder that holds a model. The network is used only if the cache lacks it."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        return _cached(str(name), revision) or _download(str(name), revision)
    except HFValidationError:
        raise DoctorError(f"There is no model folder at {name}.") from None


def weight_files(folder: Path) -> list[Path]:
    return next((found for kind in WEIGHT_FILES if (found := sorted(folder.glob(kind)))), [])


def revision_of(folder: Path) -> str | None:
    """The hub commit that a folder in the download cache stands for."""
    return folder.name if folder.parent.name == "snapshots" else None


def cache_folder() -> Path:
    """Where derived files are kept. Anything in it can be deleted and is then made again."""
    return Path(os.environ.get("DOCTOR_CACHE") or Path(constants.HF_HOME, "dialogue-cot"))


def content_hash(files: list[Path]) -> str:
    """One SHA-256 for the bytes of some files, wherever they lie."""
    return hashlib.sha256("".join(map(_file_hash, files)).encode()).hexdigest()


def _file_hash(file: Path) -> str:
    blob = file.parent / file.readlink() if file.is_symlink() else file
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return blob.name  # the download cache names large files by their SHA-256
    status = blob.stat()
    return _read_hash(blob, status.st_size, status.st_mtime_ns)


@cache
def _read_hash(file: Path, size: int, modified: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _snapshot(name: str, revision: str | None, weights: str, **options: Any) -> Path:
    options |= {"allow_patterns": [*SMALL_FILES, weights], "ignore_patterns": "*/*"}
    return Path(snapshot_download(name, revision=revision, **options))


def _cached(name: str, revision: str | None) -> Path | None:
    for weights in WEIGHT_FILES:
        try:
            folder = _snapshot(name, revision, weights, local_files_only=True)
        except LocalEntryNotFoundError:
            return None
        if any(folder.glob(weights)):
            return folder
    return None


def _download(name: str, revision: str | None) -> Path:
    try:
        listing = HfApi().list_repo_tree(name, revision=revision)
        sizes = {entry.path: entry.size for entry in listing if isinstance(entry, RepoFile)}
        weights = next((kind for kind in WEIGHT_FILES if fnmatch.filter(sizes, kind)), None)
        if weights is None:
            raise DoctorError(f"{name} holds no safetensors or PyTorch weights.")
        files = {file for kind in (*SMALL_FILES, weights) for file in fnmatch.filter(sizes, kind)}
        size = sum(sizes[file] for file in files)
        progress.say(f"Downloading {name} ({decimal(size)}); this happens once.")
        with progress.task(f"Downloading {name}", size, in_bytes=True) as task:
            return _snapshot(name, revision, weights, tqdm_class=_reporting_to(task))
    except GatedRepoError:
        raise DoctorError(
            f"{name} is gated: accept its terms on huggingface.co, then run `hf auth login`."
        ) from None
    except HfHubHTTPError as error:
        if (status := error.response.status_code) in (401, 403, 404):
            raise DoctorError(
                f"Unknown model {name}: it is neither a folder nor a model that the hub offers you."
            ) from None
        raise DoctorError(f"The hub answered {status} for {name}; try again later.") from None
    except (httpx2.TransportError, OfflineModeIsEnabled, LocalEntryNotFoundError):
        raise DoctorError(
            f"{name} is not downloaded yet and the hub cannot be reached; connect to the network "
            "once, or give the folder of a local copy."
        ) from None


def _reporting_to(task: progress.Task) -> type:
    class Bar(tqdm):  # type: ignore[misc]
        """Stands in for the hub's bars: one for files, and two that each count all the bytes."""

        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            self.n += n
            if self.unit == "B" and self.n > task.bar.tasks[0].completed:
                task.update(int(self.n))

    return Bar
