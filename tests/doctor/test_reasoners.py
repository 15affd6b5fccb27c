import pytest
from hypothesis import given
from hypothesis import strategies as st

from doctor import Doctor, Hop, Rationale, subquestions
from doctor.dialogue import Dialogue
from doctor.models.template import Template
from doctor.reasoners.prompted import PublishedReasoner
from doctor.shipped import sample_chats
from tests.support import tiny
from tests.support.fakes import RATIONALE, ScriptedModel
from tests.support.servers import chunk, events, says

TEXT = subquestions.write(RATIONALE)


def test_the_papers_text_round_trips():
    for chat in sample_chats():
        assert subquestions.parse(subquestions.write(chat.given_rationale)) == chat.given_rationale


@pytest.mark.parametrize(
    "untidy",
    [
        f".{TEXT}",
        f".None.None.{TEXT}",
        f"None.\nB: more dialogue\n{TEXT}",
        TEXT.removeprefix("Subquestion 1:"),
        TEXT.replace("Subanswer 1:", "\n**Subanswer 1:**").replace("(xAttr)", "(XATTR)."),
        TEXT.replace("\nSubanswer", " Subanswer"),
        f"{TEXT}\n{TEXT}\nSubquestion 5: And th",
    ],
)
def test_untidy_output_gives_the_same_rationale(untidy):
    assert subquestions.parse(untidy) == RATIONALE


def test_relations_off_the_list_are_mapped_and_a_fourth_hop_is_dropped():
    relations = ("oCause", "xReason", "oNeed", "xWant")
    text = "\n".join(
        f"Subquestion {n}: Q{n}? ({r})\nSubanswer {n}: A{n}" for n, r in enumerate(relations)
    )
    assert [hop.relation for hop in subquestions.parse(text)] == ["Causes", "Causes", "xNeed"]


@given(st.lists(st.sampled_from([*TEXT.split(" "), "\n", "None", "Subanswer 2:"]), max_size=40))
def test_whatever_is_parsed_is_well_formed(pieces):
    hops = list(subquestions.parse(" ".join(pieces)) or ())
    assert len(hops) <= 3
    assert all(hop.question and hop.answer for hop in hops)


def test_the_published_checkpoint_gets_its_own_format_and_is_stopped_after_three_hops():
    three = Rationale((*RATIONALE, Hop("Causes", "Why?", "Because.")))
    script = f".{subquestions.write(three)}\n" + "Subquestion 4: more " * 99
    model = ScriptedModel(Template(tiny.tokenizer(None)), script)
    doctor = Doctor(PublishedReasoner(model, "paper", "paper"))
    assert doctor.reason(["Hi", "Hello", "Satay?\nB: yes"]) == three
    assert model.prompts == ["<s>A: Hi\nB: Hello\nA: Satay? B: yes"]
    assert model.asked < len(model.template.encode(script)) / 2


def test_the_published_checkpoints_a_speaks_first_but_ours_speaks_last():
    model = ScriptedModel(Template(tiny.tokenizer(None)), TEXT)
    (rationale,) = PublishedReasoner(model, "paper", "paper").reason([Dialogue(("Desk.", "Hi"))])
    assert model.prompts == ["<s>A: Desk.\nB: Hi"]
    assert rationale.hops[1].answer == "Person A wants to warn Person B."


def test_an_opt_folder_loads_as_the_published_checkpoint_and_junk_is_reported(tmp_path, capsys):
    doctor = Doctor.load(tiny.save_model(tmp_path, "opt", None), engine="transformers")
    assert isinstance(doctor.reasoner, PublishedReasoner)
    assert doctor.reason(["Hi"]) == Rationale()
    assert "wrote no rationale" in capsys.readouterr().err


def test_a_prompted_server_gets_its_own_key_and_a_fixed_prefix(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "responders-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "responders-organisation")
    monkeypatch.setenv("DOCTOR_REASONER_API_KEY", "reasoners-key")
    draft = "<think>Subquestion 1: Draft? (xWant)\nSubanswer 1: A draft.\n</think>"
    upstream.queue += [
        events([*(chunk(content=c) for c in draft + TEXT), chunk("stop")]),
        says("None"),
    ]
    doctor = Doctor.load("big", base_url=upstream.url)
    stream = list(doctor.reasoner.stream(Dialogue(("Satay?",))))
    assert set(stream) == {Rationale(), Rationale(RATIONALE.hops[:1]), RATIONALE}
    assert doctor.reason(["Bye"]) == Rationale()
    first, second = (body["messages"] for body in upstream.bodies)
    assert first[:-1] == second[:-1]
    assert first[-1]["content"] == "Person A: Satay?"
    assert upstream.headers[0]["authorization"] == "Bearer reasoners-key"
    assert "responders" not in str(upstream.headers)
