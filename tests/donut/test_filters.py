import json
import math

import pytest
import torch

from doctor import Hop, Rationale
from doctor.dialogue import Dialogue
from doctor.models.engine.runtime import Runtime
from doctor.shipped import sample_chats
from donut.filters import Thresholds
from donut.filters.candidate import Candidate
from donut.filters.helpfulness import Case, Helpfulness
from donut.filters.leak import Leaks
from donut.filters.selection import select
from tests.support import tiny
from tests.support.fakes import RATIONALE

HISTORY = "I left my umbrella on the early train this morning."


def saying(text):
    return Rationale((Hop("xWant", "What next?", text),))


@pytest.mark.parametrize(
    ("reply", "answer", "leaks"),
    [
        (
            "Try the lost property office at the station.",
            "B says: try the LOST property office!",
            True,
        ),
        (
            "Ring lost property before Friday.",
            "Before Friday, B wants A to ring about property lost.",
            True,
        ),
        ("Buy another one.", "B will say buy another one.", True),
        (
            "\u53bb\u5931\u7269\u62db\u9886\u5904\u5427",
            "\u4ed6\u60f3\u8bf4\u53bb\u5931\u7269\u62db\u9886",
            True,
        ),
        (
            "Try the lost property office at the station.",
            "B wants to suggest asking the railway.",
            False,
        ),
        (
            "On the early train this morning? Oh dear.",
            "It is on the early train this morning.",
            False,
        ),
        ("Yes.", "B wants to say yes.", False),
    ],
)
def test_a_leak_is_what_only_the_reply_could_have_told(reply, answer, leaks):
    assert Leaks(HISTORY, reply).found_in(saying(answer)) == leaks


def test_sound_rationales_are_seldom_taken_for_leaks():
    chats = sample_chats(900)
    flagged = [Leaks(" ".join(c.context), c.reply).found_in(c.given_rationale) for c in chats]
    assert sum(flagged) < 0.05 * len(chats)


def test_each_candidate_is_named_by_the_first_filter_that_it_fails():
    def candidate(critic=0.9, helpfulness=1.1, **fields):
        return Candidate("", rationale=[{}], critic=critic, helpfulness=helpfulness, **fields)

    turn = [
        Candidate("", problem="no answer"),
        Candidate("", problem="cut off"),
        Candidate("", rationale=[]),
        candidate(0.1, leak=True, similar=[7]),
        candidate(0.49, 0.1),
        candidate(helpfulness=0.95),
        candidate(similar=[7]),
        candidate(helpfulness=1.2, similar=[3, 6]),
        candidate(0.5, 0.951),
    ]
    named = [
        "no answer",
        "form",
        "outvoted None",
        "leak",
        "critic",
        "helpfulness",
        "near-duplicate",
    ]
    assert select(turn, Thresholds(0.5)) == [*named, None, None]
    assert select(turn, Thresholds(0.5, best=1)) == [*named, None, "not among the best"]
    assert select(turn[1:4], Thresholds(0, keep_leaks=True)) == ["form", None, None]


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_helpfulness_is_the_ratio_of_the_replys_mean_token_probability(tmp_path, kind):
    scorer = Helpfulness(str(tiny.save_model(tmp_path, kind)), "transformers")
    model = scorer.model.module.float()
    case = Case(Dialogue((HISTORY,)), "Oh dear, again?", RATIONALE)

    def mean(prompt, reply):
        if kind == "t5":
            return -model(torch.tensor([prompt]), labels=torch.tensor([reply])).loss.item()
        labels = torch.tensor([[-100] * len(prompt) + reply])
        return -model(torch.tensor([prompt + reply]), labels=labels).loss.item()

    without, given = scorer.pairs([case])
    assert scorer.model.template.decode(given[0]) == (
        f"Person A: {HISTORY}\n"
        "(Person A cannot eat peanuts. Person B wants to warn Person A.)\nPerson B:"
    )
    assert list(scorer.score([case])) == pytest.approx(
        [math.exp(mean(*given) - mean(*without))], 1e-4
    )


def test_a_history_is_read_once_for_all_its_candidates(base, monkeypatch):
    scorer = Helpfulness(str(base), "openvino")
    dialogue = Dialogue((HISTORY,) * 15)
    cases = [Case(dialogue, "Oh dear.", saying(f"Idea {n}.")) for n in range(10)]
    history = len(scorer.pairs(cases)[0][0])
    fed, forward = [], Runtime.forward
    monkeypatch.setattr(
        Runtime, "forward", lambda self, feeds: fed.extend(feeds) or forward(self, feeds)
    )
    assert len(set(scorer.score(cases))) > 1
    assert history < sum(len(feed.tokens) for feed in fed) < 2 * history


@pytest.mark.real
def test_score_adds_three_fields_to_the_same_lines(donut, write_examples, base):
    own = {"context": [HISTORY * 400], "reply": "Person B wants to warn Person A.", "mine": 1}
    rows = [own | {"rationale": rationale} for rationale in (RATIONALE.to_json(), [])]
    full, empty = map(
        json.loads, donut("score", write_examples(*rows), "--scorer", base).splitlines()
    )
    assert 0 < full.pop("critic") < 0.5 < full.pop("helpfulness")
    assert full == rows[0] | {"leak": True}
    assert empty == rows[1] | {"critic": None, "helpfulness": None, "leak": False}
    with pytest.raises(SystemExit, match="line 2 has no `rationale`"):
        donut("score", write_examples(rows[0], own))
