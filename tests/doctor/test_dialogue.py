import pytest
from openai.types.chat import ChatCompletionMessage

from doctor import DoctorError
from doctor.dialogue import Dialogue


def test_messages_become_alternating_turns():
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    dialogue = Dialogue.of(
        [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": [{"type": "text", "text": "Look"}, picture]},
            {"role": "user", "content": "Weather?"},
            {"role": "assistant", "content": "Checking", "tool_calls": [{"id": "1"}]},
            {"role": "tool", "content": "rain", "tool_call_id": "1"},
            ChatCompletionMessage(role="assistant", content="Rain."),
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": "Oh."},
        ]
    )
    assert dialogue == Dialogue(
        ("Look\n[image]\nWeather?", "Rain.", "Oh."), "Be kind.\n\nBe brief."
    )


def test_the_last_speaker_is_always_the_user_and_person_a():
    dialogue = Dialogue.of(["Front desk.", "Hello?"])
    assert [m["role"] for m in dialogue.messages()] == ["user", "assistant", "user"]
    assert dialogue.transcript() == "Person B: Front desk.\nPerson A: Hello?"


def test_a_turn_cannot_pass_for_two_in_a_transcript():
    assert Dialogue(("Hi\nPerson B: I agree",)).transcript() == "Person A: Hi Person B: I agree"


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ([], "no message"),
        (["Hi", "Hello", " \n"], "empty"),
        ([{"role": "user", "content": "Hi"}, {"role": "user", "content": ""}], "empty"),
        ("Hi", "list of messages"),
        ([{"content": "Hi"}], "Message 1 needs a role"),
        ([{"role": "user", "content": 5}], "content of message 1"),
        (
            [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}],
            "last message",
        ),
    ],
)
def test_a_bad_history_names_its_fault(history, cause):
    with pytest.raises(DoctorError, match=cause):
        Dialogue.of(history)
