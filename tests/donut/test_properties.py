import json
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from doctor import Hop, Rationale, subquestions
from doctor.cache import Cache
from doctor.rationale import RELATIONS
from donut.filters import Thresholds, form
from donut.filters.candidate import Candidate, Turn
from donut.run import RationaleSettings, dataset
from donut.run.folder import RationaleRecord
from donut.sources.detokenise import natural
from donut.teacher.base import Answer

text = st.text(st.characters(codec="utf-8"), max_size=12)
hops = st.builds(Hop, st.sampled_from(list(RELATIONS)), text, text)
PIECES = [
    "Subquestion 1:",
    "Subanswer 1:",
    "\n",
    " (xWant)",
    "(",
    "?",
    "None",
    "<think>",
    "</think>",
    " a",
    " b",
    "**",
]
scores = st.floats(0, 2)
candidates = st.one_of(
    st.builds(Candidate, text, problem=st.sampled_from(["no answer", "cut off"])),
    st.builds(
        Candidate,
        text,
        rationale=st.lists(hops.map(vars), max_size=2),
        critic=scores,
        helpfulness=scores,
        leak=st.booleans(),
    ),
)
examples = st.fixed_dictionaries(
    {"id": text, "context": st.lists(text, min_size=1, max_size=2), "reply": text}
)
turns = st.lists(
    st.builds(Turn, examples, st.lists(candidates, min_size=1, max_size=4)), min_size=1, max_size=4
)


@given(st.lists(st.sampled_from(PIECES) | text, max_size=16).map("".join))
def test_any_answer_is_a_sound_rationale_or_a_named_reject(raw):
    candidate = form.read(Answer(raw), RationaleSettings())
    assert candidate.text == raw
    assert (candidate.rationale is None) != (candidate.problem is None)
    assert all(hop["question"] and hop["answer"] for hop in candidate.rationale or ())


@given(st.lists(hops, max_size=5))
def test_subquestion_text_reads_back(found):
    numbered = [
        Hop(h.relation, f"{n} {h.question}?", f"{n} {h.answer}.") for n, h in enumerate(found)
    ]
    rationale = Rationale(tuple(hop.edited(lambda line: line.replace("*", "")) for hop in numbered))
    read = form.read(Answer(subquestions.write(rationale)), RationaleSettings(hops=5))
    assert read.rationale == rationale.to_json()


@given(st.text("ab ',.\"$1()\u2019", max_size=30))
def test_detokenising_changes_only_spaces_and_marks(raw):
    assert natural(raw).replace(" ", "") == raw.replace(" ", "").replace("\u2019", "'")


@given(turns, st.builds(Thresholds, scores, scores, st.booleans(), st.integers(0, 2)))
def test_a_run_gives_back_what_was_stored_whatever_is_filtered(tmp_path_factory, stored, other):
    run = tmp_path_factory.mktemp("run")
    with dataset.Draft(run, RationaleRecord(critic="c", scorer="s")) as draft:
        for turn in stored:
            draft.add(turn)
        draft.publish()
    record = dataset.refilter(run, run, vars(other))
    fates = Counter(c.rejected or "kept" for turn in dataset.turns_of(run) for c in turn.candidates)
    assert (record.counts, len(list(dataset.kept_examples(run)))) == (fates, fates["kept"])
    dataset.refilter(run, run, {})
    assert list(dataset.turns_of(run)) == stored


@given(st.lists(st.lists(text, max_size=5), max_size=4))
def test_the_cache_asks_once_for_each_request_across_openings(tmp_path_factory, rounds):
    path, asked = tmp_path_factory.mktemp("cache") / "cache.sqlite", []
    for requests in rounds:
        cache = Cache(path)
        found = cache.map(
            None, "id", requests, lambda new: asked.extend(new) or map(json.dumps, new)
        )
        cache.close()
        assert found == list(map(json.dumps, requests))
    assert sorted(asked) == sorted({request for requests in rounds for request in requests})
