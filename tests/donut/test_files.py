import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doctor import DoctorError
from donut.sources import Reading
from donut.sources.conversation import MOST_CONTEXT_TURNS
from donut.sources.reader import Reader

FIRST, SECOND = ["Tea at 4:30, café?", 'No; I said "later".', "Fine."], ["Ready?", "Nearly."]
EXPECTED = [(FIRST[:1], FIRST[1]), (FIRST[:2], FIRST[2]), (SECOND[:1], SECOND[1])]
CSV = (
    'dialogue,speaker,text\n1,Ann,"Tea at 4:30, café?"\n1,Bo,No;\n1,Bo,"I said ""later""."\n'
    "1,Ann,Fine.\n2,Cy,Ready?\n2,Di,Nearly.\n"
)
TEXT = 'Ann: Tea at 4:30, café?\nBo: No;\nI said "later".\nann : Fine.\n\nCy:Ready?\nDi: Nearly.\n'
RECORDS = [{"turns": FIRST}, {"turns": SECOND}]


def read(path, **reading):
    return list(Reader([str(path)], Reading(**reading)).examples())


def pairs(path, **reading):
    return [(list(example.context), example.reply) for example in read(path, **reading)]


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "layout", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n") + "\r\n"]
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        (
            "a.CSV",
            "My chats,,\n,,\n" + CSV.replace("dialogue,speaker", " Dialogue ID,SPEAKER") + ",,\n",
        ),
        (
            "a.csv",
            "sep=;\nid;name;words\n1;Ann;Tea at 4:30, café?\n2;Cy;Ready?\n"
            '1;Bo;"No; I said ""later""."\n1;Ann;Fine.\n2;Di;Nearly.',
        ),
        (
            "a.tsv",
            "chat\tturn\ttext\n1\t10\tFine.\n1\t1\tTea at 4:30, café?\n"
            '1\t2\tNo; I said "later".\n2\t1\tReady?\n2\t2\tNearly.',
        ),
        ("a.csv", CSV.replace("1,Ann,Fine", "\uff11,\uff21nn.,Fine").replace("a at", "a\u00a0at")),
        ("a.txt", TEXT),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS))),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.txt", json.dumps([FIRST, SECOND])),
        (
            "a.json",
            json.dumps([{"context": context, "reply": reply} for context, reply in EXPECTED]),
        ),
    ],
)
def test_every_form_gives_the_same_examples(tmp_path, name, text, layout):
    assert pairs(saved(tmp_path, name, layout(text))) == EXPECTED


def test_parquet_holds_dialogues_or_turns(tmp_path):
    turns = [{"chat": n, "text": text} for n, said in enumerate((FIRST, SECOND)) for text in said]
    for rows in (RECORDS, turns):
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
        assert pairs(tmp_path / "a.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("field", "who", "words", "user", "bot"),
    [
        ("messages", "role", "content", "user", "assistant"),
        ("conversations", "from", "value", "human", "gpt"),
    ],
)
def test_in_a_chat_only_the_bot_replies(write_examples, field, who, words, user, bot):
    said = [
        ("system", "Be kind."),
        (user, "Hi."),
        (user, "Rain?"),
        ("tool", "{}"),
        (bot, "Yes."),
        (user, "Oh."),
        (bot, "Sorry."),
    ]
    chat = {"id": "c/1", field: [{who: role, words: text} for role, text in said], "mine": [1]}
    first, second = (json.loads(example.line()) for example in read(write_examples(chat)))
    assert first == {
        "id": "examples/train/c-1/1",
        "context": ["Hi. Rain?"],
        "reply": "Yes.",
        "system": "Be kind.",
        "mine": [1],
    }
    assert second["context"] == ["Hi. Rain?", "Yes.", "Oh."]


def test_skipped_dialogues_are_counted_by_reason(tmp_path, capsys):
    text = f"{TEXT}\nA: x\nB: y\nC: z\n\nA: alone\n\nX: READY\nY: nearly!\n"
    assert pairs(path := saved(tmp_path, "a.txt", text)) == EXPECTED
    assert (
        "read 5 dialogues, kept 2; 1 skipped: three or more speakers; "
        "1 skipped: fewer than two speakers; 1 skipped: a duplicate."
    ) in capsys.readouterr().err
    assert len(read(path, keep_overlap=True)) == 4


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "who,what\nAnn,Hi\n", "needs a header row.*--columns"),
        ("a.csv", "id,speaker,text\n1,Ann,Hi, you\n", "line 2 has more cells"),
        ("a.csv", 'id,speaker,text\n1,Ann,"Hi\n1,Bo,Yo\n', "line 2 has a stray quotation mark"),
        ("a.csv", "id,speaker,text\n1,Ann,Hi\n,Bo,Yo\n", "line 3 has nothing under `id`"),
        ("a.csv", "id,text,Text\n1,Hi,Yo\n", "two columns named text"),
        ("a.txt", "A: Hi\nB: Yo\n\nChapter two\nA: Hm\n", "line 4 opens a dialogue"),
        ("a.json", '[\n{"turns": ["a", "b"]},\n]', "line 3 is not valid JSON"),
        ("a.jsonl", '{"history": []}', "line 1 has none of .* but history"),
        ("a.jsonl", '{"messages": [{"role": "user"}]}', "line 1: `messages` must hold"),
        ("a.jsonl", '{"turns": ["Only me."]}', "no examples.*fewer than two speakers"),
        ("a.jsonl", "[" * 100_000, "too deep"),
        ("a.jsonl", '{"turns": ["Hi", "\\ud83d"]}', "a/train/1/1 is not an example"),
        ("a.jsonl", '{"chat": 1, "text": "Hi"}\nnull', "line 2 is not one turn"),
        ("a.parquet", "not parquet", "as parquet"),
    ],
)
def test_an_unusable_file_gets_its_cause(tmp_path, name, text, cause):
    with pytest.raises(DoctorError, match=cause):
        read(saved(tmp_path, name, text))


def test_the_published_dataset_enters_by_a_column_mapping(tmp_path):
    thought = "Subquestion 1: Is Person B tired? (xReact)\nSubanswer 1: Person B is."
    rows = [{"history": "A: Hi.\nB: Long day.", "response": "A: Sit down.", "cot": thought}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "train-0.parquet")
    columns = {"context": "history", "reply": "response", "rationale": "cot"}
    (example,) = read(f"donut:{tmp_path}", columns=columns)
    assert (example.context, example.reply) == (("Hi.", "Long day."), "Sit down.")
    assert example.rationale[0].answer == "Person A is."  # who spoke last


def test_splits_and_samples_go_by_dialogue_and_by_seed(write_examples):
    path = write_examples(*({"turns": [f"Hi {n}", "Yes?", "Bye"]} for n in range(200)))

    def openings(**reading):
        return [example.context[0] for example in read(path, **reading)]

    parts = [set(openings(split=split)) for split in ("train", "validation", "test")]
    assert all(parts)
    assert sum(map(len, parts)) == len(set.union(*parts)) == 200
    assert openings(dialogues=9)[:10] == openings(dialogues=5) != openings(dialogues=5, seed=1)
    assert {len(e.context) for e in read(path, one_turn=True)} == {1, 2}
    assert len(openings(one_turn=True)) == 200
    list((reader := Reader([str(path)], Reading(dialogues=9))).examples())
    assert reader.counts == {str(path): {"kept": 9, "not drawn": 191}}


def test_examples_are_drawn_by_dialogue_too_and_ids_decide_a_split(write_examples):
    path = write_examples(*({"context": [name, *["Hm"] * n]} for n in range(3) for name in "abc"))
    assert sorted(e.context[0] for e in read(path, one_turn=True)) == ["a", "b", "c"]
    assert (
        len({e.context[0] for e in read(path, dialogues=2)}) * 3
        == len(read(path, dialogues=2))
        == 6
    )
    path = write_examples(*({"id": f"mine/test/{n}", "turns": [f"{n}?", "Yes"]} for n in range(9)))
    assert len(read(path, split="test")) == 9


def test_a_null_is_not_a_word(write_examples):
    rows = (
        {"chat": 1, "name": who, "text": text}
        for who, text in zip("ABB", ("Hi", None, "Yo"), strict=True)
    )
    assert pairs(write_examples(*rows)) == [(["Hi"], "Yo")]


def test_a_long_log_does_not_grow_with_its_square(write_examples):
    last = read(write_examples({"turns": list(map(str, range(500)))}))[-1]
    assert (last.id, len(last.context)) == ("examples/train/1/499", MOST_CONTEXT_TURNS)


PIECES = [
    "dialogue,speaker,text\n",
    "1",
    ",",
    '"',
    "\n",
    "A: ",
    "B: ",
    "hi",
    "{",
    "}",
    "[",
    "]",
    ":",
    '"turns"',
    '"context"',
    "null",
    "\x00",
    " ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14), st.sampled_from([".csv", ".txt", ".json"]))
def test_any_text_gives_examples_or_a_message(tmp_path_factory, pieces, suffix):
    try:
        examples = read(saved(tmp_path_factory.getbasetemp(), f"any{suffix}", "".join(pieces)))
    except DoctorError as error:
        assert "any" in str(error)
    else:
        assert all(example.context[-1].strip() for example in examples)


def test_ids_with_no_turn_number_are_not_taken_for_one_dialogue(tmp_path):
    path = tmp_path / "numbered.jsonl"
    rows = ({"id": f"mine/test/{n}", "context": [f"Day {n}."], "reply": "Oh?"} for n in range(9))
    path.write_text("\n".join(map(json.dumps, rows)))
    assert len(read(path, one_turn=True)) == 9
    assert len(read(path, dialogues=4)) == 4
