import json
import random
import re
from collections import Counter
from contextlib import closing

import pytest
from datasets import load_dataset
from playwright.sync_api import expect

from doctor import Doctor, DoctorError, Student
from doctor.manifest import Manifest
from doctor.triples import LEAD_INS, NAMES, Names
from donut.atomic import graph, labels, precision
from donut.atomic.browsing import TripleView
from donut.atomic.card import diversity
from donut.atomic.rows import Row, read_rows
from tests.support import tiny
from tests.support.browser import Visitor, chromium
from tests.support.servers import free_port
from tests.support.teacher import THINGS
from ui import labelling
from ui.pages import launch

GOOD, BAD = ("to rest", "to smile", "to go home"), ("zzz qqq", "qqq jjj")


def write(question, seed):
    """Events, inferences and ratings. The less likely events are about `oddities`."""
    chance = random.Random(f"{question} {seed}")
    if question.startswith("1. "):
        odd = seed % 10 == 0
        gift = " ".join(["oddities" if odd else "a", *chance.sample(THINGS, 2)])
        text = f"11. PersonX gives person Y {gift}."
    elif question.endswith("."):
        return "Invalid." if "qqq" in question else "It is sometimes/likely."
    else:
        odd, second = False, question.split()[2]
        text = f"to thank {second}" if seed == 0 else chance.choice([*GOOD, *BAD, "x"])
    return {"message": {"content": text}, "logprobs": {"content": [{"logprob": -9 if odd else -1}]}}


@pytest.fixture
def build(donut, teacher, tmp_path):
    def run(*options):
        teacher.write = write
        donut(
            "atomic", "build", "--out", "run", "--teacher", "m", "--base-url", teacher.url, *options
        )
        return [
            json.loads(line) for line in (tmp_path / "run/triples.jsonl").read_bytes().splitlines()
        ]

    return run


def test_a_build_cleans_up_swaps_names_back_splits_by_event_and_resumes(build, teacher, tmp_path):
    rows = build("--events", 24)
    assert list(rows[0]) == ["head", "relation", "tail", "split", "likelihood"]
    assert (
        len({row["head"] for row in rows})
        == len({(row["head"], row["split"]) for row in rows})
        == 24
    )
    assert {row["relation"] for row in rows} == set(LEAD_INS)
    assert {row["tail"] for row in rows} == {"to thank PersonY", *GOOD, *BAD}
    assert len({tuple(row.values()) for row in rows}) == len(rows)
    assert all(re.fullmatch(r"PersonX gives PersonY a \w+ \w+", row["head"]) for row in rows)
    asked = teacher.bodies[-1]["messages"][-1]["content"]
    assert (asked.split()[0] in NAMES, "Person" in asked) == (True, False)
    assert "a duplicate" in (tmp_path / "run/README.md").read_text()
    loaded = load_dataset(str(tmp_path / "run"), cache_dir=tmp_path / "cache")["train"]
    assert (len(loaded), loaded[0]["valid"]) == (len(rows), None)  # a column before any rating
    requests = teacher.requests
    assert (build("--events", 24), teacher.requests) == (rows, requests)


def test_the_estimate_covers_both_stages_and_caps_hold(build, teacher, command):
    with pytest.raises(FileNotFoundError):
        build("--events", 8, "--dry-run")
    assert (teacher.requests, "58 requests" in command.err) == (0, True)
    with pytest.raises(SystemExit, match="--max-requests 20"):
        build("--events", 8, "--max-requests", 20)
    assert teacher.requests == 20


def test_a_local_teacher_gives_likelihoods(donut, base, tmp_path, monkeypatch):
    monkeypatch.setattr("donut.atomic.prompts.read_event", lambda a: f"PersonX says {a.text}")
    monkeypatch.setattr("donut.atomic.prompts.final_text", lambda answer: (answer.text, None))
    donut(
        "atomic",
        "build",
        "--out",
        "run",
        "--teacher",
        base,
        "--events",
        2,
        "--inferences",
        2,
        "--max-tokens",
        4,
        "--relations",
        "xWant",
    )
    rows = list(graph.rows_of(tmp_path / "run"))
    assert 2 <= len(rows) <= 4
    assert all(-9 < row.likelihood < -4 for row in rows)  # about one in a thousand


def test_names_never_clash_with_the_text():
    event = f"PersonX meets PersonY, {', '.join(NAMES[3:])}"
    assert Names(event).take_out(named := Names(event).put_in(event)) == event
    assert "Person" not in named


@pytest.mark.parametrize(
    "text",
    [
        "PersonX eats ___\txWant\tto rest\n" * 2 + "PersonX eats ___\txAttr\tnone\na\toWant\tbbb\n",
        "\ufeffHead\tRelation\tTail\r\n\r\nPersonX eats ___ \tXWANT\tto rest\t\r\n",
        "person x eats ___\txWant\tto rest\n",
        "PersonX eats ___ @@ xWant\tto rest| none\n",
        '{"head": "PersonX eats ___", "relation": "xWant", "tail": "to rest", "valid": null}',
    ],
)
def test_both_formats_are_read(tmp_path, text):
    (tmp_path / "in").write_bytes(text.encode())
    (row,) = read_rows([str(tmp_path / "in")] * 2, Counter())
    assert (row.head, row.relation, row.tail) == ("PersonX eats ___", "xWant", "to rest")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\txWant\tbbb\nPersonX eats\txWant\n", "line 2 is not a triple"),
        ("PersonX eats\txHope\tto rest\n", "line 1 has the unknown relation 'xHope'"),
        ('{"head": "PersonX eats", "relation": "xWant"}', "line 1 is not a triple: tail"),
        ("a\toWant\tbbb\n", "no triples"),
    ],
)
def test_a_bad_triple_is_named(donut, tmp_path, text, cause):
    (tmp_path / "in.tsv").write_text(text)
    with pytest.raises(SystemExit, match=cause):
        donut("atomic", "build", "in.tsv", "--out", "run")


def test_soft_uniqueness_sees_through_small_changes():
    tails = ["to go home and rest", "To go home and rest now", "to eat", "to eat"]
    rows = [
        Row(head=head, relation="xWant", tail=tail)
        for head, tail in zip("aaab", tails, strict=True)
    ]
    assert diversity(rows) == (4, 3, 3)


def test_cut_offs_go_by_recall():
    assert [precision.cut_for([0.1, 0.9, 0.5, 0.7, 0.3], recall) for recall in (0.5, 0.8)] == [
        0.5,
        0.3,
    ]
    assert precision.curve([0.2, 0.9, 0.5], [True, True, False]) == pytest.approx([1, 1 / 2, 2 / 3])


def test_from_a_judges_labels_to_a_critic_a_student_and_a_knowledge_source(
    build, donut, doctor_command, teacher, tmp_path, monkeypatch, write_examples
):
    build("--events", 30)
    critic = (
        "atomic",
        "critic",
        "run",
        "--base",
        tiny.save_encoder(tmp_path / "encoder"),
        "--learning-rate",
        0.003,
        "--epochs",
        6,
    )
    with pytest.raises(SystemExit, match="No triple of run is rated"):
        donut(*critic)
    monkeypatch.setenv("DOCTOR_JUDGE_API_KEY", "for-the-judge")
    donut("atomic", "label", "run", "--judge", "j", "--judge-url", teacher.url, "--limit", 300)
    stored = [
        json.loads(line) for line in (tmp_path / "run/labels.jsonl").read_bytes().splitlines()
    ]
    assert ({(s["labeller"], s["name"]) for s in stored}, len(stored)) == ({("model", "j")}, 300)
    assert "Bearer for-the-judge" in teacher.keys

    assert "strict cut-off's size, by the critic: 100.0%" in donut(*critic)
    assert (tmp_path / "run/critic/precision.png").read_bytes().startswith(b"\x89PNG")
    rows = build("--events", 30)  # a repeated build keeps the ratings and the scores
    assert all("p_valid_model" in row and "valid" not in row for row in rows)
    assert sum("valid_by_model" in row for row in rows) == 300
    view = TripleView(tmp_path / "run")
    assert view.funnel({"min_valid": 0})[-1] == ("critic", 0, len(rows))
    assert {entry.rejected for entry in view.group(0, {"min_valid": 1.1}).entries} >= {"critic"}

    base = tiny.save_model(tmp_path / "base", initializer_range=0.2)
    donut(
        "atomic",
        "train",
        "run",
        "--base",
        base,
        "--out",
        "student",
        "--learning-rate",
        0.01,
        "--epochs",
        8,
    )
    cut = json.loads((tmp_path / "run/run.json").read_text())["cuts"]["strict"]
    passing = [row for row in rows if row["split"] == "train" and row["p_valid_model"] >= cut]
    assert Manifest.read(tmp_path / "student").examples == {"triples": len(passing)}
    assert "softly unique" in (tmp_path / "student/README.md").read_text()
    student = Student.load(tmp_path / "student", engine="transformers")
    tail = student.infer("PersonX runs", "xWant")
    assert tail.startswith("to ")
    asked = ("atomic", "infer", "PersonX runs", "--student", "student", "--engine", "transformers")
    assert json.loads(donut(*asked, "--relation", "xWant"))["tail"] == tail
    with pytest.raises(DoctorError, match="Unknown relation 'xHope'"):
        student.infer("PersonX runs", "xHope")

    comet = Doctor.load(tmp_path / "student", engine="transformers")
    assert comet.reason(["Earlier.", "Yes?", "I ran."]) == comet.reason(["I ran."])
    data = write_examples({"context": ["I ran."], "reply": "Well done."})
    options = (
        "--reasoner",
        "student",
        "--student",
        "student",
        "--responder",
        base,
        "--engine",
        "transformers",
    )
    assert "comet" in doctor_command(
        "eval", data, "--knowledge", "comet", "--no-generate", *options
    )


def test_labels_of_one_class_are_refused(donut, write_examples):
    rows = (
        {"head": f"PersonX runs {n}", "relation": "xWant", "tail": "to rest", "valid": 1}
        for n in range(30)
    )
    donut("atomic", "build", write_examples(*rows), "--out", "run")
    with pytest.raises(SystemExit, match="both classes.*all acceptable"):
        donut("atomic", "critic", "run")
    with pytest.raises(SystemExit, match="no strict cut-off"):
        donut("atomic", "train", "run", "--cut", "strict", "--out", "student")
    with pytest.raises(SystemExit, match="holds a run of triples"):
        donut("filter", "run")


def test_a_person_rates_by_keyboard_and_each_rating_is_saved_at_once(
    donut, write_examples, tmp_path
):
    rows = (
        {"head": f"PersonX <b>runs</b> {n}", "relation": "xWant", "tail": "to rest"}
        for n in range(3)
    )
    donut("atomic", "build", write_examples(*rows), "--out", "run")
    run = tmp_path / "run"
    triples = [row.triple for row in graph.rows_of(run)]
    labels.add(run, [labels.Label(**vars(triples[0]), rating="invalid", labeller="model")])
    with closing(labelling.build_page(run, triples, "Ann")) as app, chromium() as browser:
        page = Visitor(browser, launch(app, free_port(), labelling.CSS)).page
        card = page.locator("#triple")
        for shown, key in ((0, "1"), (1, "2"), (2, "Backspace"), (1, "5")):
            expect(card).to_contain_text(f"<b>runs</b> {shown}.")
            page.keyboard.press(key)
        expect(card).to_contain_text("runs</b> 2.")
        assert [row.accepted for row in graph.rows_of(run)] == [True, False, None]
        page.reload()
        expect(card).to_contain_text("2 of 3 rated")
    last = json.loads((run / "labels.jsonl").read_bytes().splitlines()[-1])
    assert (last["rating"], last["labeller"], last["name"]) == ("can't judge", "person", "Ann")
