import json
import re
from collections import Counter

import datasets
import pytest

from doctor import subquestions
from doctor.manifest import Manifest
from doctor.rationale import Rationale
from donut.run.folder import RationaleRecord
from tests.support.fakes import RATIONALE
from tests.support.teacher import rationale


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_the_dataset_its_parquet_and_its_card_agree(build, candidates, tmp_path):
    kept = build(turns=30)
    fates = Counter(candidate["rejected"] for candidate in candidates())
    assert 0 < len(kept) == fates[None] < 300
    assert all(example["critic"] >= 0.3 and example["helpfulness"] > 0.95 for example in kept)
    table = datasets.load_dataset(str(tmp_path / "run"), cache_dir=tmp_path / "hf")["train"]
    assert [{name: row[name] for name in kept[0]} for row in table] == kept
    card = (tmp_path / "run/README.md").read_text()
    assert f"| helpfulness | {fates['helpfulness']} | {len(kept)} |" in card
    assert "| teacher | m |" in card
    assert not re.search(f"127.0.0.1|{tmp_path}", card)


def test_near_duplicates_within_a_turn_are_kept_once(build, teacher):
    teacher.write = lambda question, seed: rationale(question, 0) + " Truly." * seed
    kept = build("--min-critic", 0, "--min-helpfulness", 0)
    assert len(kept) == len({example["id"] for example in kept}) == 6


def test_filter_needs_no_model_and_matches_a_build_with_those_thresholds(
    build, donut, scorers, tmp_path
):
    strict = ("--min-critic", 0.6, "--best", 2)
    expected, built = (
        build(*strict, "--min-helpfulness", 1, out="strict"),
        build("--min-helpfulness", 1),
    )
    scorers.critic = scorers.helpfulness = None
    donut("filter", "run", *strict, "--out", "copy")
    assert (lines(tmp_path / "copy/donut.jsonl"), lines(tmp_path / "run/donut.jsonl")) == (
        expected,
        built,
    )
    donut("filter", "run", "--min-critic", 1)
    assert lines(tmp_path / "run/donut.jsonl") == list((tmp_path / "run/data").iterdir()) == []
    donut("filter", "run")
    assert lines(tmp_path / "run/donut.jsonl") == built
    with pytest.raises(SystemExit, match="a build of its own"):
        donut("filter", "run", "--out", "strict")


def test_exports(build, donut, tmp_path):
    kept = build(turns=40)
    first = Rationale.from_json(kept[0]["rationale"])
    paper = json.loads(donut("export", "run", "--format", "subquestions").splitlines()[0])
    assert subquestions.parse(paper["completion"]) == first
    donut("export", "run", "--format", "chat", "--out", "chat.jsonl")
    system, user, assistant = lines(tmp_path / "chat.jsonl")[0]["messages"]
    assert (system["role"], assistant["content"]) == ("system", paper["completion"])
    assert user["content"] == f"Person A: {kept[0]['context'][0]}"  # and not the reply
    with pytest.raises(SystemExit, match="exists"):
        donut("export", "run", "--out", "run/candidates.jsonl")
    donut("export", "run", "--format", "parquet", "--hold-out", 0.3, "--out", "hub")
    parts = datasets.load_dataset(str(tmp_path / "hub"), cache_dir=tmp_path / "hf")
    assert len(parts["train"]) + len(parts["validation"]) == len(kept)
    assert not set(parts["train"]["id"]) & set(parts["validation"]["id"])


def test_a_sources_own_rationales_stand_in_for_a_teacher(
    donut, scorers, write_examples, candidates, tmp_path
):
    turn = {"id": "dream/train/1/1", "context": ["Nuts?"], "reply": "No!", "mine": {"a": 1}}
    other = {"context": ["Hi"], "reply": "Hello", "rationale": []}
    rows = [
        turn | {"rationale": RATIONALE.to_json()},
        other,
        turn | {"rationale": RATIONALE.to_json()[1:]},
    ]
    donut(
        "build",
        write_examples(*rows),
        "--teacher",
        "none",
        "--out",
        "run",
        "--min-critic",
        0,
        "--min-helpfulness",
        0,
    )
    kept = lines(tmp_path / "run/donut.jsonl")
    assert [e["rationale"] for e in kept] == [rows[n]["rationale"] for n in (0, 2, 1)]
    assert (kept[0]["mine"], RationaleRecord.read(tmp_path / "run").turns) == ({"a": 1}, 2)
    assert "non-commercial use only" in (tmp_path / "run/README.md").read_text()
    with pytest.raises(SystemExit, match="line 1 has no `rationale`"):
        donut("build", write_examples(turn), "--teacher", "none", "--out", "other")
    assert not (tmp_path / "other").exists()


def test_a_reply_without_letters_keeps_its_own_rationale(donut, write_examples, tmp_path):
    source = write_examples({"context": ["See you!"], "reply": ":) ", "rationale": []})
    donut(
        "build",
        source,
        *["--teacher", "none", "--critic", "none", "--scorer", "none", "--out", "run"],
    )
    assert len(lines(tmp_path / "run/donut.jsonl")) == 1


def test_a_local_teacher_is_held_to_the_form_and_doctor_trains_on_the_result(
    donut, doctor_command, scorers, base, candidates, tmp_path, monkeypatch
):
    options = [
        "--hops",
        4,
        "--relations",
        "xNeed,Causes",
        "--min-critic",
        0,
        "--min-helpfulness",
        0,
    ]
    build = ("build", "sample", "--limit", 3, "--teacher", base, "--out", "run", *options)
    donut(*build, "--candidates", 2)
    before = candidates()
    donut(*build, "--candidates", 3)
    assert [c["text"] for n, c in enumerate(candidates()) if n % 3 < 2] == [
        c["text"] for c in before
    ]
    rationales = list(filter(None, (c["rationale"] for c in candidates())))
    assert {len(hops) for hops in rationales} == {4}
    assert {hop["relation"] for hops in rationales for hop in hops} == {"xNeed", "Causes"}
    monkeypatch.setattr("donut.teacher.local.load_model", None)
    donut(*build, "--candidates", 3)
    doctor_command("train", "run", "--base", base, "--out", "adapter")
    assert Manifest.read(tmp_path / "adapter").hops == 4


def test_a_newer_or_damaged_run_is_named(build, donut, tmp_path):
    build()
    with (tmp_path / "run/candidates.jsonl").open("a") as file:
        file.write("{")
    before = (tmp_path / "run/donut.jsonl").read_bytes()
    with pytest.raises(SystemExit, match="line 7 is damaged"):
        donut("filter", "run", "--best", 1)
    assert (tmp_path / "run/donut.jsonl").read_bytes() == before
    (tmp_path / "run/run.json").write_text('{"format_version": 99, "kind": "rationales"}')
    for attempt in (build, lambda: donut("export", "run")):
        with pytest.raises(SystemExit, match="newer dialogue-cot"):
            attempt()
