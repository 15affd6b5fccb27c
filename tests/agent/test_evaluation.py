import json
import re
from contextlib import closing
from unittest.mock import Mock

import pytest

from agent import Agent
from agent.evaluation import knowledge
from agent.evaluation.experiment import SYSTEM, Experiment
from agent.evaluation.report import save_report
from agent.evaluation.summary import summarise
from agent.responders import FunctionChat
from doctor import DoctorError, Hop, Notes, Rationale, subquestions
from doctor.cache import Cache
from doctor.examples import Example
from tests.support.fakes import RATIONALE, FakeReasoner

EXAMPLES = [
    Example(
        context=(f"topic{n // 2}", *["more"] * (n % 2 * 2)),
        reply=f"about topic{n // 2}",
        rationale=RATIONALE.hops,
    )
    for n in range(8)
]


def about(dialogue):
    return Rationale((Hop("xWant", "Which subject?", f"It is subject-{dialogue.turns[0]}."),))


class Responder:
    def __init__(self, dies_after=None):
        self.seen, self.dies_after = [], dies_after

    def __repr__(self):
        return "responder"

    def __call__(self, messages):
        if len(self.seen) == self.dies_after:
            raise KeyboardInterrupt
        self.seen.append(messages)
        if "Subquestion" in str(messages):
            return subquestions.write(Rationale((Hop("xWant", "Mine?", "My own thought."),)))
        return "about " + "".join(re.findall(r"subject-(\w+)", str(messages)))


def run(tmp_path, sources, responder=None, examples=EXAMPLES, **options):
    agent = Agent(
        FakeReasoner(about), FunctionChat(responder or Responder(), Notes("hops", "user"))
    )
    with closing(Cache(tmp_path / "cache.sqlite")) as cache:
        return Experiment(agent, cache, **options).run(examples, knowledge.check(sources, examples))


def test_each_source_hands_on_its_own_knowledge_under_one_prompt(tmp_path):
    student = Mock(identity="", infer_batch=lambda queries, sampling: ("calm" for _ in queries))
    arms = run(tmp_path, knowledge.SOURCES, responder := Responder(), student=lambda: student)
    given = {source: str(arm.rationales[0]) for source, arm in arms.items()}
    assert given.pop("unrelated") != given["doctor"]
    assert given.pop("comet").startswith("Feeling: How does Person A feel? Person A feels calm.")
    assert given == {
        "none": "None",
        "doctor": "Want: Which subject? It is subject-topic0.",
        "self-cot": "Want: Mine? My own thought.",
        "answers": "Want: It is subject-topic0.",
        "oracle": str(RATIONALE),
    }
    assert all(
        e.context[0] not in str(r)
        for e, r in zip(EXAMPLES, arms["unrelated"].rationales, strict=True)
    )
    asked_to_reply = [messages for messages in responder.seen if "Subquestion" not in str(messages)]
    assert {messages[0]["content"] for messages in asked_to_reply} == {SYSTEM}


def test_a_real_gain_is_clear_and_the_control_shows_none(tmp_path):
    summary = summarise(EXAMPLES, run(tmp_path, ["doctor", "unrelated"]), {}, seed=0)
    assert summary.metrics["doctor"]["ROUGE-L"] == 100
    assert summary.differences["doctor - none"]["ROUGE-L"].low > 0
    assert summary.differences["doctor - unrelated"]["ROUGE-L"].low > 0
    assert summary.differences["unrelated - none"]["ROUGE-L"].high <= 0


def test_an_interrupted_run_resumes_without_repeating_work(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, ["doctor"], Responder(dies_after=11))
    assert run(tmp_path, ["doctor"], second := Responder()) == run(tmp_path / "clean", ["doctor"])
    assert len(second.seen) == 16 - 11


def test_the_judge_sees_both_orders_so_a_favourite_position_wins_nothing(tmp_path):
    def fair(messages):
        return "1" if re.search(r"Reply 1: about topic", messages[-1]["content"]) else "**Reply 2**"

    for number, (judge, wins) in enumerate([(fair, 100), (lambda messages: "1", 50)]):
        arms = run(tmp_path / str(number), ["doctor"], judge=FunctionChat(judge))
        assert (
            summarise(EXAMPLES, arms, {}, 0).differences["doctor - none"]["judge wins"].value
            == wins - 50
        )
    with pytest.raises(DoctorError, match="must answer 1, 2 or tie"):
        run(tmp_path, ["doctor"], judge=FunctionChat(lambda messages: "Both are lovely"))


@pytest.mark.parametrize(
    ("cue", "answer"),
    [
        ("A's kettle is broken.", "Person A's kettle is broken."),
        ("A has no ladder.", "Person A has no ladder."),
        ("A candle would help A see.", "A candle would help Person A see."),
    ],
)
def test_a_probes_cue_is_its_oracle(tmp_path, cue, answer):
    arms = run(tmp_path, ["oracle"], examples=[Example(context=("Hi",), reply="Hello", cue=cue)])
    assert arms["oracle"].rationales[0].hops[0].answer == answer


@pytest.mark.parametrize(
    ("source", "example", "cause"),
    [
        ("oracel", EXAMPLES[0], "Unknown knowledge source oracel"),
        ("doctor", Example(context=("Hi",)), "no `reply`"),
        ("oracle", Example(context=("Hi",), reply="Hello"), "no `rationale`"),
        ("unrelated", EXAMPLES[0], "two different dialogues"),
    ],
)
def test_what_cannot_be_measured_is_refused_first(source, example, cause):
    with pytest.raises(DoctorError, match=cause):
        knowledge.check([source], [example])


def test_the_report_stands_alone_and_users_text_stays_text(tmp_path):
    examples = [e.model_copy(update={"reply": f"{e.reply} <script>x</script>"}) for e in EXAMPLES]
    arms = run(tmp_path, ["doctor"], examples=examples)
    html = save_report(tmp_path, examples, arms, summarise(examples, arms, {}, 0)).read_text(
        "utf-8"
    )
    assert all(part in html for part in ("<svg", "Best cases", "Worst cases", "&lt;script&gt;"))
    assert not re.search("<script|src=|href=", html)
    first = json.loads((tmp_path / "replies.jsonl").read_text("utf-8").splitlines()[0])
    assert first["results"]["doctor"]["response"] == "about topic0"
