import json
from types import SimpleNamespace

import pytest
import typer

from agent import Reply
from agent.responders import FunctionChat
from benchmarks import quality
from benchmarks.quality import System
from doctor.shipped import CHATS


@pytest.fixture
def sheets(tmp_path, monkeypatch):
    agent = SimpleNamespace(
        reasoner=SimpleNamespace(identity="fake"),
        responder=FunctionChat(lambda messages: "A poor reply."),
        reply_batch=lambda dialogues, sampling: (Reply("A good\nreply.") for _ in dialogues),
    )
    monkeypatch.setattr(quality.Agent, "load", lambda reasoner: agent)
    quality.write(str(CHATS), tmp_path, [System.OFF, System.DOCTOR], dialogues=70)
    return sorted(tmp_path.glob("sheet-*.txt"))


def judge(sheet):
    lines = []
    for block in sheet.read_text().split("\n\n")[1:]:
        title, *_, first, second = block.splitlines()
        lines.append(f"{title.split()[1]} {2 * ('good' in first)} {2 * ('good' in second)}")
    sheet.with_name(sheet.name.replace("sheet", "grades")).write_text("\n".join(lines))


def test_shuffled_texts_are_credited_to_their_own_systems(sheets, tmp_path, capsys):
    key = json.loads((tmp_path / "key.json").read_text())
    assert {next(iter(row["texts"])) for row in key} == {"off", "doctor"}
    for sheet in sheets:
        judge(sheet)
    quality.tally(tmp_path)
    assert "doctor - off       2: +100.00 [100.00, 100.00] 0: -100.00" in capsys.readouterr().out


def test_a_missing_sheet_is_not_passed_over(sheets, tmp_path):
    judge(sheets[0])
    with pytest.raises(typer.BadParameter, match="Chat 60 has no grades"):
        quality.tally(tmp_path)
