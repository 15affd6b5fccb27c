import json
import sys
from functools import partial

import pytest
from absl import logging as absl_logging
from hypothesis import settings

import doctor.models.engine  # noqa: F401  (switches OpenVINO's telemetry off before any test imports it)
from tests.support.servers import Upstream, serving
from tests.support.teacher import LoopbackTeacher

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# When a server sets its logging up, rouge-score's logger would close pytest's captured stream.
absl_logging.get_absl_handler().python_handler.stream = sys.__stderr__


def pytest_collection_modifyitems(items):
    """The longest file starts first, so that a second process does the rest meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_real_models.py")


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch, tmp_path_factory):
    """No keys from outside. Only pretrained models are worth keeping in the user's own cache."""
    for name in (
        "OPENAI_API_KEY",
        "DOCTOR_API_KEY",
        "DOCTOR_REASONER_API_KEY",
        "DOCTOR_JUDGE_API_KEY",
    ):
        monkeypatch.delenv(name, raising=False)
    if not request.node.get_closest_marker("real"):
        monkeypatch.setenv("DOCTOR_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    from tests.support import tiny

    return tiny.save_model(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def adapter(base, tmp_path_factory):
    """A tiny reasoner that also replies. It has learnt little beyond when to stop."""
    from doctor.shipped import sample_chats
    from doctor.training.run import train
    from doctor.training.settings import TrainSettings

    out = tmp_path_factory.mktemp("adapter")
    options = TrainSettings(base=str(base), reply=True, learning_rate=0.02, batch_size=2)
    train(sample_chats(24), out, options)
    return out


@pytest.fixture
def upstream():
    server = Upstream()
    with serving(server.app) as url:
        server.url = f"{url}/v1"
        yield server


@pytest.fixture
def write_examples(tmp_path):
    def write(*examples, name="examples.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(e) + "\n" for e in examples), encoding="utf-8")
        return path

    return write


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs a command line in this process. Gives standard output; an error is a SystemExit."""
    from ui.commands import donut, main

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        try:
            (main if name == "doctor" else donut.main)()
        except SystemExit as end:
            if end.code:
                raise
        out, run.err = capsys.readouterr()
        return out

    return run


@pytest.fixture
def doctor_command(command):
    return partial(command, "doctor")


@pytest.fixture
def donut(command):
    return partial(command, "donut")


@pytest.fixture
def teacher(monkeypatch):
    """A loopback teacher, with the client's pauses cut short."""
    monkeypatch.setattr("donut.teacher.pace.LONGEST_PAUSE", 0.01)
    monkeypatch.setattr("donut.teacher.batches.FIRST_POLL_SECONDS", 0.001)
    with LoopbackTeacher() as server:
        yield server
