import json
from dataclasses import replace

import pytest

from agent import Agent, Reply, Sampling, Thought, Words
from agent.responders import FunctionChat, load_responder
from agent.transcript import Exchange, answer, to_examples
from doctor import DoctorError, Notes, Rationale
from doctor.chat import LocalChat, Turn
from doctor.cosmo import CosmoChat
from doctor.dialogue import Dialogue
from doctor.models.decoding import Finish
from doctor.models.template import Template
from doctor.models.weights import Weights
from doctor.reasoners.tuned import TunedChat, TunedReasoner
from doctor.shipped import sample_chats
from doctor.training.run import train
from doctor.training.settings import TrainSettings
from tests.support import tiny
from tests.support.fakes import RATIONALE, FakeReasoner, ScriptedModel

FORMAT = tiny.text_format()
TURN = FORMAT.template.decode(FORMAT.rationale(RATIONALE)) + " Skip the satay 🥜."


def one_model_agent(adapter, *texts, context=4096):
    weights = Weights.find(adapter)
    model = ScriptedModel(FORMAT.template, *texts, context=context)
    reasoner = TunedReasoner(TunedChat(model, weights, weights.manifest))
    return Agent(reasoner, reasoner.chat), model


def test_one_model_streams_thoughts_then_words_from_one_prompt(adapter):
    agent, model = one_model_agent(adapter, TURN)
    *events, reply = agent.stream(["Satay?"])
    kinds = [type(event) for event in events]
    assert kinds == sorted(kinds, key=[Thought, Words].index)
    assert kinds.count(Thought) > 10
    assert "".join(e.text for e in events if isinstance(e, Words)) == "Skip the satay 🥜."
    assert (reply.text, reply.rationale, reply.finish) == (
        "Skip the satay 🥜.",
        RATIONALE,
        Finish.STOP,
    )
    assert len(model.prompts) == 1


def test_the_agent_remembers_nothing_and_reasoning_can_be_switched_off(adapter):
    agent, model = one_model_agent(adapter, TURN, " Enjoy!")
    agent.reply(["My secret"])
    reply = agent.reply(["Satay?"], reasoning=False)
    assert (reply.text, reply.rationale) == ("Enjoy!", Rationale())
    assert "secret" not in model.prompts[1]
    assert model.prompts[1].endswith("Reasoning: off\nReply:")


def test_a_long_history_loses_its_oldest_turns_but_no_room_for_the_answer(adapter):
    agent, model = one_model_agent(adapter, TURN, context=1024)
    assert agent.reply([f"turn {n}." for n in range(5001)]).rationale == RATIONALE
    assert "turn 5000." in model.prompts[0]
    assert "turn 0." not in model.prompts[0]


@pytest.mark.parametrize(
    ("sampling", "text", "finish"),
    [
        (Sampling(stop=("the sat", "zzz")), "Skip", Finish.STOP),
        (Sampling(max_tokens=1), "S", Finish.LENGTH),
    ],
)
def test_limits_apply_to_the_reply_alone(adapter, sampling, text, finish):
    *events, reply = one_model_agent(adapter, TURN)[0].stream(["Satay?"], sampling=sampling)
    assert (reply.text, reply.rationale, reply.finish) == (text, RATIONALE, finish)
    assert "".join(e.text for e in events if isinstance(e, Words)) == text


def test_a_function_gets_the_notes_and_may_stream():
    seen = []

    def respond(messages):
        seen.append(messages)
        yield from ("No ", "satay.")

    agent = Agent(FakeReasoner(), load_responder(respond))
    assert list(agent.stream(["Satay?"]))[-3:] == [
        Words("No "),
        Words("satay."),
        Reply("No satay.", RATIONALE),
    ]
    assert "The user cannot eat peanuts." in str(seen[0])
    assert list(agent.reply_batch([["A"], ["B"]])) == [Reply("No satay.", RATIONALE)] * 2
    with pytest.raises(DoctorError, match="must return or yield str, not dict"):
        FunctionChat(lambda messages: {"text": "hi"}).reply(Turn(["Hi"]))


def test_a_function_can_be_named_even_in_a_file_called_agent(tmp_path):
    (tmp_path / "agent.py").write_text("def reply(messages):\n    return 'mine'\n")
    assert load_responder(f"{tmp_path}/agent.py:reply").reply(Turn(["Hi"])).text == "mine"
    with pytest.raises(DoctorError, match="no function named typo"):
        load_responder(f"{tmp_path}/agent.py:typo")


def test_a_plain_causal_model_stops_before_it_writes_the_users_turn():
    model = ScriptedModel(Template(tiny.tokenizer(None)), " Hello there.\nUser: and I say")
    assert LocalChat(model, "plain", "plain").reply(Turn(["Hi"])).text == "Hello there."


@pytest.mark.parametrize(
    ("turn", "prompt"),
    [
        (Turn(["Hi", "Yo", "Hm"]), "Hi <turn> Yo <turn> Hm"),
        (Turn(Dialogue(("Hi <turn>",), "Be kind.")), "Be kind. <sep> Hi <\u200bturn>"),
        (
            Turn(["Hi"], Rationale(RATIONALE.hops[1:])),
            "The assistant wants to warn the user. <sep> Hi",
        ),
    ],
)
def test_cosmos_format(turn, prompt):
    model = ScriptedModel(Template(tiny.tokenizer(None)), "Hello")
    CosmoChat(model, "cosmo", "cosmo", Notes("answers")).reply(turn)
    assert model.prompts == [f"<s>{prompt}"]


@pytest.mark.parametrize(
    ("name", "kind", "template"),
    [
        ("chat", "llama", tiny.NO_SYSTEM),
        ("plain", "gpt2", None),
        ("flan", "t5", None),
        ("cosmo-xl", "t5", None),
    ],
)
def test_each_kind_of_local_responder_replies_and_scores(adapter, tmp_path, name, kind, template):
    agent = Agent.load(
        tiny.save_model(tmp_path / name, kind, template), adapter, engine="transformers"
    )
    assert isinstance(agent.responder, CosmoChat) == (name == "cosmo-xl")
    assert agent.reply(Dialogue(("Hi",), "Be kind."), sampling=Sampling(max_tokens=5)).text
    plain, noted = agent.responder.score(
        [(Turn(["Hi"]), "Hello"), (Turn(["Hi"], RATIONALE), "Hello")]
    )
    assert plain != noted


def test_an_adapter_that_learnt_no_replies_leaves_them_to_its_base(base, tmp_path):
    train(sample_chats(2), tmp_path, TrainSettings(base=str(base)))
    agent = Agent.load(reasoner=tmp_path, engine="transformers")
    assert type(agent.responder) is LocalChat
    assert agent.responder.name == str(base)


def test_a_transcript_gives_back_what_was_said_and_saves_as_examples():
    agent = Agent(reasoner := FakeReasoner(), FunctionChat(lambda messages: "Careful."))
    first = Exchange("Hi", "Hello", RATIONALE, Finish.STOP)
    stopped = Exchange("Wait", rationale=RATIONALE)
    last = list(answer(agent, [first, stopped], "Satay?", "Be kind."))[-1]
    assert reasoner.dialogues == [Dialogue(("Hi", "Hello", "Wait\nSatay?"), "Be kind.")]

    lines = to_examples([replace(first, rationale=None), stopped, last]).splitlines()
    one, two = map(json.loads, lines)
    assert "rationale" not in one
    assert two["context"] == ["Hi", "Hello", "Wait\nSatay?"]
    assert (two["reply"], two["rationale"]) == ("Careful.", RATIONALE.to_json())
