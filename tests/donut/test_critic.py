import random

import pytest
from peft import AutoPeftModelForSequenceClassification

from doctor import DoctorError, Hop, Rationale
from doctor.critic import Critic
from doctor.dialogue import Dialogue
from doctor.models.weights import Weights
from doctor.shipped import sample_chats
from donut.critic import negatives
from donut.critic.negatives import Kind
from donut.critic.training import best_threshold, split
from tests.support import tiny
from tests.support.teacher import rationale


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


def test_no_other_turn_of_a_validation_dialogue_is_trained_on():
    chats = sample_chats(6)
    earlier = chats[0].model_copy(update={"context": chats[0].context[:1]})
    assert split([earlier, *chats[2:]], chats[:2], seed=0)[0] == list(chats[2:])


def test_the_teacher_sees_only_the_last_turn_and_the_critic_learns_to_tell_its_work(
    donut, teacher, encoder, tmp_path
):
    arguments = [
        "critic",
        "sample",
        "--limit",
        100,
        "--base",
        encoder,
        "--out",
        "critic",
        "--learning-rate",
        0.01,
        "--max-length",
        128,
    ]
    report = donut(*arguments, "--teacher", "m", "--base-url", teacher.url)
    chat = sample_chats(1)[0]
    asked = [body["messages"][-1]["content"] for body in teacher.bodies]
    assert f"Person A: {chat.context[-1]}\n\nPerson B's reply: {chat.reply}" in asked
    assert not any(chat.context[0] in question for question in asked)
    assert "above its counterfactual: 100.0%" in report
    critic = Critic(tmp_path / "critic")
    made_up = Rationale(
        (Hop("xAttr", "What about the busa?", rationale("", 0).split(": ")[-1]),) * 3
    )
    real, fake = critic.score((chat.dialogue, r) for r in (chat.given_rationale, made_up))
    assert real > fake
    assert AutoPeftModelForSequenceClassification.from_pretrained(tmp_path / "critic")
    assert donut(*arguments, "--teacher", "m", "--base-url", teacher.url) == report
    assert teacher.requests == len(asked)


def test_a_critic_goes_on_from_an_earlier_one_and_keeps_its_credits(donut, encoder, adapter):
    common = ["critic", "sample", "--limit", 60, "--teacher", "none", "--max-length", 128]
    donut(*common, "--base", encoder, "--rank", 4, "--learning-rate", 0.01, "--out", "first")
    donut(*common, "--start", "first", "--learning-rate", 0, "--out", "second")
    pairs = [(chat.dialogue, chat.given_rationale) for chat in sample_chats(3)]
    first, second = (list(Critic(name).score(pairs)) for name in ("first", "second"))
    assert second == pytest.approx(first, abs=1e-3)
    before, after = (Weights.find(name).manifest for name in ("first", "second"))
    assert after.examples["chats"] == 2 * before.examples["chats"]
    with pytest.raises(SystemExit, match="a critic"):
        donut(*common, "--start", adapter, "--out", "third")


def test_too_few_dialogues_are_refused_before_any_is_paid_for(donut, teacher):
    with pytest.raises(SystemExit, match="at least 40 dialogues"):
        donut("critic", "sample", "--limit", 9, "--out", "critic", "--base-url", teacher.url)
    assert teacher.requests == 0


def test_negatives_differ_from_the_real_one_in_what_their_kind_says():
    chats = sample_chats(40)
    chat = chats[0].model_copy(update={"changed_fact": ("neighbour", "niece")})
    made = negatives.for_validation(chat, chats, random.Random(0))
    assert made[Kind.CHANGED].text == chat.given_rationale.text.replace("neighbour", "niece")
    assert [a == b for a, b in zip(made[Kind.SWAPPED], chat.rationale, strict=True)] == [
        True,
        False,
        True,
    ]
    assert made[Kind.STRANGER] in [other.given_rationale for other in chats[1:]]


def test_the_threshold_lies_between_the_classes():
    assert best_threshold([0.2, 0.7, 0.8, 0.9], [0.1, 0.3, 0.5] * 5) == pytest.approx(0.6)


def test_a_reasoner_is_not_a_critic(adapter):
    with pytest.raises(DoctorError, match="is not a critic"):
        Critic(adapter)


@pytest.mark.real
def test_the_shipped_critic_reads_the_history():
    def about(thing):
        return Rationale(
            (
                Hop("isAfter", "What has happened to Person A?", f"Person A has broken a {thing}."),
                Hop(
                    "Causes", "What does that mean for the hike?", "Person A cannot go far for now."
                ),
                Hop(
                    "xWant", "What does Person B want?", "Person B wants to suggest putting it off."
                ),
            )
        )

    dialogue = Dialogue(("I broke my toe on Monday.", "Ouch!", "Shall we still hike on Sunday?"))
    critic = Critic()
    right, wrong = critic.score((dialogue, about(thing)) for thing in ("toe", "window"))
    assert right > critic.threshold > wrong
