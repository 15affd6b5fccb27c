"""What users have stored must open in every later release. Never make these fixtures anew."""

import json
import shutil
from pathlib import Path

import datasets
import pytest

from doctor import Doctor
from doctor.dialogue import Dialogue
from donut.atomic import graph
from donut.run.browsing import RationaleView

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "version-1", tmp_path, dirs_exist_ok=True)


def test_an_adapter_still_reasons(stored):
    doctor = Doctor.load(stored / "adapter", base=stored / "base", engine="transformers")
    chat = doctor.reasoner.chat
    assert (chat.manifest.replies, chat.manifest.examples) == (True, {"chats": 8})
    expected = json.loads((stored / "adapter-scores.json").read_bytes())
    prompt = chat.format.prompt(Dialogue(("Third night on the sofa.",)), 200)
    assert prompt == expected["prompt"]
    assert next(chat.model.score([(prompt, expected["text"])])) == pytest.approx(
        expected["scores"], abs=0.15
    )


def test_a_run_is_still_filtered_viewed_and_loaded(stored, donut):
    kept = (stored / "run/donut.jsonl").read_text("utf-8")
    table = datasets.load_dataset(str(stored / "run"), cache_dir=stored / "hf")["train"]
    assert len(table) == len(kept.splitlines()) > 0
    donut("filter", "run")
    assert donut("export", "run") == kept
    assert RationaleView(stored / "run").funnel({})[-1][-1] == len(table)


def test_a_run_still_resumes_without_asking_its_teacher(stored, donut, monkeypatch):
    before = (stored / "run/candidates.jsonl").read_bytes()
    monkeypatch.setattr("donut.teacher.local.load_model", None)
    monkeypatch.setattr("donut.filters.helpfulness.load_model", None)
    donut("build", "--config", "build.yaml")
    assert (stored / "run/candidates.jsonl").read_bytes() == before


def test_a_triple_run_keeps_its_triples_and_ratings(stored):
    rows = list(graph.rows_of(stored / "graph"))
    assert [row.line() for row in rows] == (stored / "graph/triples.jsonl").read_text().splitlines()
    assert [row.accepted for row in rows] == [True, False, None]
