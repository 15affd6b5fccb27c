import copy
import subprocess
import sys

import pytest

from doctor import Doctor, DoctorError, Notes, Rationale
from doctor.dialogue import Dialogue
from doctor.models.template import Template
from tests.support import tiny
from tests.support.fakes import FakeReasoner

PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}
MESSAGES = [
    {"role": "system", "content": [{"type": "text", "text": "Be kind."}]},
    {"role": "user", "content": "Book a table", "name": "sam"},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function"}]},
    {"role": "tool", "content": "booked", "tool_call_id": "1"},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": [{"type": "text", "text": "This one?"}, PICTURE]},
]


@pytest.mark.parametrize(("place", "index"), [("system", 0), ("user", 5)])
def test_augment_adds_notes_to_one_message_and_leaves_the_callers_list_alone(place, index):
    messages = copy.deepcopy(MESSAGES)
    augmented = Doctor(FakeReasoner(), Notes("answers", place)).augment(messages)
    notes = augmented[index]["content"].pop()["text"]
    assert augmented == messages == MESSAGES
    assert "The user cannot eat peanuts. The assistant wants to warn the user." in notes
    assert "Person" not in notes
    augmented[2]["tool_calls"].clear()
    assert messages == MESSAGES


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ("hops", "What is the user allergic to? The user"),
        ("answers", "The user"),
        ("conclusion", "The assistant"),
    ],
)
def test_what_is_handed_on(content, start):
    assert Notes(content).text(Doctor(FakeReasoner()).reason(["Hi"])).startswith(start)


@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be kind."}]])
def test_there_is_never_a_second_system_message(system):
    augmented = Doctor(FakeReasoner(), Notes(place="system")).augment([*system, MESSAGES[1]])
    assert [message["role"] for message in augmented] == ["system", "user"]
    assert "peanuts" in tiny.tokenizer(tiny.ONE_SYSTEM).apply_chat_template(
        augmented, tokenize=False
    )


def test_a_batch_keeps_its_order_and_a_tool_result_sets_off_no_reasoning():
    doctor = Doctor(reasoner := FakeReasoner())
    first, second, third = doctor.augment_batch([["One"], MESSAGES[:4], ["Three"]])
    assert reasoner.dialogues == [Dialogue(("One",)), Dialogue(("Three",))]
    assert second == MESSAGES[:4]
    assert "One" in first[-1]["content"]
    assert "Three" in third[-1]["content"]
    assert "peanuts" in str(third)


def test_an_empty_rationale_changes_nothing():
    assert Doctor(FakeReasoner(Rationale())).augment(MESSAGES) == MESSAGES


def test_a_pasted_document_does_not_stop_the_reasoner(adapter, monkeypatch):
    doctor = Doctor.load(adapter, engine="transformers")
    seen, prompt = [], Template.prompt
    monkeypatch.setattr(Template, "prompt", lambda *a: seen.append(a[1]) or prompt(*a))
    text = f"Start {'filler ' * 50_000}the question?"
    assert (
        text
        in doctor.augment([{"role": "system", "content": text}, {"role": "user", "content": text}])[
            -1
        ]["content"]
    )
    assert seen[0].turns[0].startswith("Start filler")
    assert seen[0].turns[0].endswith("the question?")


def test_a_model_that_cannot_reason_is_refused(tmp_path):
    with pytest.raises(DoctorError, match="is not a reasoner"):
        Doctor.load(tiny.save_model(tmp_path, "gpt2", chat_template=None))


def test_it_works_beside_the_users_own_agent_and_ui_modules(adapter, tmp_path):
    for name in ("agent", "ui"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "app.py").write_text(
        "from doctor import Doctor\n"
        f"print(Doctor.load({str(adapter)!r}).augment(['Hi'])[-1]['role'])"
    )
    result = subprocess.run(
        [sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "user\n", result.stderr
