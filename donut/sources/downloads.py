"""Fetches a corpus's files, once, from the hub or from its authors' repository."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
from filelock import FileLock
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from doctor import progress
from doctor.errors import DoctorError, last_line
from doctor.files import replacing
from doctor.models import hub


def from_hub(corpus: str, repository: str, file: str) -> Path:
    with suppress(LocalEntryNotFoundError):
        return Path(hf_hub_download(repository, file, repo_type="dataset", local_files_only=True))
    with _downloading(corpus, f"{file} of {repository}"):
        return Path(hf_hub_download(repository, file, repo_type="dataset"))


def parquet_from_hub(corpus: str, repository: str) -> Path:
    with _downloading(corpus, repository):
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns="*.parquet"))


def from_url(corpus: str, url: str) -> Path:
    """A zip or JSON file. Anything else, such as a parking page, is not kept."""
    path = hub.cache_folder() / "corpora" / corpus / url.rpartition("/")[2]
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / "lock"):
        if not path.exists():
            with _downloading(corpus, url), replacing(path) as draft:
                response = httpx2.get(url, follow_redirects=True, timeout=60).raise_for_status()
                draft.write_bytes(response.content)
                if not zipfile.is_zipfile(draft):
                    json.loads(response.content)
    return path


@contextmanager
def _downloading(corpus: str, what: str) -> Iterator[None]:
    progress.say(f"Downloading {what}; this happens once.")
    try:
        yield
    except (httpx2.HTTPError, EntryNotFoundError, ConnectionError, ValueError) as error:
        cause = "it is not the corpus" if type(error) is json.JSONDecodeError else last_line(error)
        raise DoctorError(
            f"Cannot download {what} ({cause[:200]}); give a local copy, as {corpus}:PATH."
        ) from None
