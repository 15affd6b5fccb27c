"""Downloads, against a loopback server that speaks the hub's API."""

import hashlib
import shutil

import pytest
from fastapi import FastAPI, Response
from huggingface_hub import constants

from doctor import DoctorError, progress
from doctor.models import hub
from doctor.models.loading import load_model
from doctor.models.weights import Weights
from tests.support import tiny
from tests.support.servers import free_port, serving

COMMIT = "a" * 40
FILES = {
    "config.json": b"{}",
    "model.safetensors": b"w" * 3_000_000,
    "pytorch_model.bin": b"the same weights again",
    "onnx/config.json": b"{}",
}


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    def point(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        files = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)

    return point


@pytest.fixture
def fake_hub(point_at):
    app = FastAPI()

    @app.get("/api/models/us/model")
    @app.get("/api/models/us/model/revision/main")
    def info():
        return {"id": "us/model", "sha": COMMIT}

    @app.get("/api/models/us/model/tree/{revision}")
    def tree():
        return [
            {"type": "file", "path": n, "size": len(d), "oid": "b" * 40} for n, d in FILES.items()
        ]

    @app.api_route("/us/model/resolve/{revision}/{name:path}", methods=["GET", "HEAD"])
    def file(name: str):
        etag = hashlib.sha256(FILES[name]).hexdigest()
        return Response(FILES[name], headers={"x-repo-commit": COMMIT, "etag": etag})

    with serving(app) as url:
        point_at(url)
        yield


def test_a_first_download_shows_its_size_and_progress_and_then_needs_no_network(
    fake_hub, point_at, monkeypatch, capsys
):
    shown = []
    monkeypatch.setattr(progress.Task, "_show", lambda task: shown.append(progress.current()))
    folder = hub.fetch("us/model")
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "model.safetensors"]
    assert "Downloading us/model (3.0 MB)" in capsys.readouterr().err
    assert shown[-1].startswith("Downloading us/model: 3.0 MB of 3.0 MB")

    point_at(f"http://127.0.0.1:{free_port()}")
    assert hub.fetch("us/model") == folder


def test_an_interrupted_download_is_completed(fake_hub):
    (hub.fetch("us/model") / "model.safetensors").unlink()
    assert (hub.fetch("us/model") / "model.safetensors").exists()


def test_an_unknown_model_is_named(fake_hub):
    with pytest.raises(DoctorError, match="Unknown model us/typo"):
        hub.fetch("us/typo")
    with pytest.raises(DoctorError, match=r"no model folder at \./runs/typo"):
        hub.fetch("./runs/typo")


def test_no_network_and_no_cached_model(point_at, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the hub's client tries again
    point_at(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(DoctorError, match="not downloaded yet and the hub cannot be reached"):
        hub.fetch("us/model")


def test_an_adapter_refuses_another_base_even_of_the_same_shape(adapter, base, tmp_path):
    with pytest.raises(DoctorError, match="adapter is for another base"):
        Weights.find(adapter, tiny.save_model(tmp_path / "other", seed=1))
    assert Weights.find(adapter, copy := shutil.copytree(base, tmp_path / "copy")).base == copy


@pytest.mark.parametrize("damaged", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_folder_gets_one_sentence(base, tmp_path, damaged):
    folder = shutil.copytree(base, tmp_path / "copy")
    (folder / damaged).write_text("{")
    with pytest.raises(DoctorError, match=r"^Cannot load [^\n]*$"):
        load_model(Weights.find(folder), "transformers")
