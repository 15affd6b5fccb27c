import json

import pytest

from tests.support.fakes import fake_scorers
from tests.support.teacher import write_dialogues


@pytest.fixture
def scorers(monkeypatch):
    """Commands get fake scorers."""
    fakes = fake_scorers()
    monkeypatch.setattr("donut.filters.scoring.Scorers", lambda *names: fakes)
    return fakes


@pytest.fixture
def build(donut, teacher, scorers, tmp_path):
    """Builds from `turns` dialogues with the loopback teacher, and gives the kept examples."""

    def run(*options, turns=6, out="run"):
        source = write_dialogues(tmp_path / "mine.jsonl", turns)
        donut("build", source, "--out", out, "--teacher", "m", "--base-url", teacher.url, *options)
        path = tmp_path / out / "donut.jsonl"
        return path.exists() and [json.loads(line) for line in path.read_bytes().splitlines()]

    return run


@pytest.fixture
def candidates(tmp_path):
    def read(out="run"):
        lines = (tmp_path / out / "candidates.jsonl").read_bytes().splitlines()
        return [candidate for line in lines for candidate in json.loads(line)["candidates"]]

    return read
