import json
import os
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi import FastAPI, Response
from huggingface_hub import constants

from doctor import DoctorError
from doctor.examples import letters
from donut.sources import Reading, copies, corpora
from donut.sources.detokenise import natural
from donut.sources.reader import Reader
from tests.support.servers import serving

REAL = os.getenv("DONUT_CORPORA")
real_files = pytest.mark.skipif(not REAL, reason="DONUT_CORPORA is not set")
LONG = [f"This is long turn number {n} of a made-up talk ." for n in range(6)]


def read(*names, **reading):
    reader = Reader(list(map(str, names)), Reading(**reading))
    return list(reader.examples()), reader.counts[str(names[0])]


def zipped(path, files):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def dailydialog(folder, split, *dialogues):
    text = "".join(" __eou__ ".join(turns) + " __eou__\n" for turns in dialogues)
    files = {f"{split}/dialogues_act_{split}.txt": "1 2 \n", f"{split}/dialogues_{split}.txt": text}
    return zipped(folder / f"{split}.zip", files)


def dream(*dialogues):
    return json.dumps([[turns, [], f"1-{n}"] for n, turns in enumerate(dialogues)], indent=1)


def mutual(folder):
    item = {
        "article": "M: At 9:30. F: So soon.M: Yes.",
        "options": ["F: No.", "F: Good."],
        "answers": "B",
        "id": "dev_1",
    }
    files = {f"x/data/{kind}/dev/dev_1.txt": json.dumps(item) for kind in ("mutual", "mutual_plus")}
    files["x/data/mutual_plus/dev/.DS_Store"] = b"\xff"
    files["x/data/mutual_plus/test/test_1.txt"] = json.dumps(item | {"answers": " "})
    return zipped(folder / "master.zip", files)


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        (
            "I \u2019 m sure it isn't far.Can Mr . Oz come ?",
            "I'm sure it isn't far. Can Mr. Oz come?",
        ),
        ("It \u2019 s $ 5 , or 10 % off , at 6 p . m . \u3002", "It's $5, or 10% off, at 6 p.m.."),
        ('She said " no way " ( twice ) at 7 : 30 .', 'She said "no way" (twice) at 7:30.'),
        ("The twins ' room costs 4 , 000 .", "The twins' room costs 4,000."),
        (
            "Natural text, like 3.5 or e.g. 'this', stays.",
            "Natural text, like 3.5 or e.g. 'this', stays.",
        ),
    ],
)
def test_tokenised_text_becomes_natural(raw, clean):
    assert natural(raw) == clean


def test_training_dialogues_that_are_held_out_in_any_named_corpus_are_dropped(tmp_path):
    near, sequel = [*LONG[:2], "But then ?"], ["Hi .", "Yo .", "More ."]
    dailydialog(tmp_path, "train", ["New ?", "Yes ."], near, sequel, ["NEW", "yes"], LONG[4:])
    dailydialog(tmp_path, "validation", ["Other start .", *LONG[:3]])
    dailydialog(tmp_path, "test", ["Hi!", "Yo!"])
    (tmp_path / "train.json").write_text(dream(["M: One.", "Mrs. Oz:Two.", "Mrs. Oz: Three."]))
    (tmp_path / "test.json").write_text(dream([f"M: {LONG[4]}", f"W: {LONG[5]}"]))
    examples, counts = read(f"dailydialog:{tmp_path}", f"dream:{tmp_path}")
    assert [(e.id, e.reply) for e in examples] == [
        ("dailydialog/train/1/1", "Yes."),
        ("dream/train/1-0/1", "Two. Three."),
    ]
    assert counts == {"kept": 1, "also in a validation or test split": 3, "a duplicate": 1}


def test_dailydialogs_first_archive_holds_the_others(tmp_path):
    inner = dailydialog(tmp_path, "test", ["Hi .", "Yo ."]).read_bytes()
    assert read(f"dailydialog:{zipped(tmp_path / 'all.zip', {'x/test.zip': inner})}", split="test")[
        0
    ]


def test_mutual_gives_its_last_turn_with_distractors_and_has_no_test_labels(tmp_path):
    (example,), _ = read(f"mutual:{mutual(tmp_path)}", split="validation")
    assert example.record() == {
        "id": "mutual/validation/dev_1/3",
        "context": ["At 9:30.", "So soon.", "Yes."],
        "reply": "Good.",
        "distractors": ["No."],
    }
    with pytest.raises(DoctorError, match="test split has no labels"):
        read(f"mutual:{tmp_path}", split="test")


def test_soda_is_sampled_by_seed_from_all_over_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("donut.sources.parquet.ROWS_A_BATCH", 64)
    rows = [{"dialogue": [f"Hi {n}.", 'Bye."'], "speakers": ["Al", "Bo"]} for n in range(1, 1001)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "train.parquet", row_group_size=300)
    few, more, other = (
        read(f"soda:{tmp_path}", dialogues=n, seed=seed)[0]
        for n, seed in ((20, 0), (40, 0), (20, 1))
    )
    assert all(e.id == f"soda/train/{e.context[0][3:-1]}/1" and e.reply == "Bye." for e in more)
    assert {e.id for e in few} < {e.id for e in more}
    assert few != other
    assert max(int(e.id.split("/")[2]) for e in few) > 600


def test_a_wrong_or_oversized_copy_is_named(tmp_path, monkeypatch):
    with pytest.raises(DoctorError, match="no dialogues_train.txt"):
        read(f"dailydialog:{tmp_path}")
    (tmp_path / "train.json").write_text("<html>")
    with pytest.raises(DoctorError, match="is not dream as its authors"):
        read(f"dream:{tmp_path}")
    monkeypatch.setattr(copies, "MAX_ARCHIVE_BYTES", 10)
    with pytest.raises(DoctorError, match="unpacks to more than"):
        read(f"mutual:{mutual(tmp_path)}", split="validation")


def test_corpora_are_downloaded_once_and_a_parking_page_is_not_kept(tmp_path, monkeypatch):
    pq.write_table(pa.table({"dialogue": [["a", "b"]], "speakers": [["A", "B"]]}), tmp_path / "s")
    files = {
        "datasets/roskoN/dailydialog/resolve/main/validation.zip": dailydialog(
            tmp_path, "validation", ["Hi .", "Yo ."]
        ).read_bytes(),
        "datasets/allenai/soda/resolve/main/valid.parquet": (tmp_path / "s").read_bytes(),
        "mutual.zip": mutual(tmp_path).read_bytes(),
        "dev.json": b"<html>This domain is for sale",
    }
    app = FastAPI()

    @app.api_route("/{path:path}", methods=["GET", "HEAD"])
    def serve(path: str):
        headers = {"x-repo-commit": "a" * 40, "etag": str(len(path))}
        return (
            Response(files[path], headers=headers) if path in files else Response(status_code=404)
        )

    with serving(app) as url:
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("DOCTOR_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(corpora, "DREAM_URL", url)
        monkeypatch.setattr(corpora, "MUTUAL_URL", f"{url}/mutual.zip")
        with pytest.raises(DoctorError, match="not the corpus.*dream:PATH"):
            read("dream", split="validation")
        files["dev.json"] = dream(["M: One.", "W: Two."]).encode()
        assert len(read(*corpora.NAMES, split="validation")[0]) == 4
    assert len(read(*corpora.NAMES, split="validation")[0]) == 4


@real_files
@pytest.mark.parametrize(
    ("corpus", "sizes"),
    [
        ("dailydialog", (11_118, 1000, 1000)),
        ("dream", (3869, 1288, 1287)),
        ("mutual", (7088, 886, 886)),
    ],
)
def test_the_real_files_give_the_published_counts(corpus, sizes):
    for split, size in zip(("train", "validation", "test"), sizes, strict=True):
        assert sum(1 for _ in corpora.read(corpus, Path(REAL, corpus), split)) == size


@real_files
def test_real_mutual_has_no_stock_line_left():
    examples, counts = read(f"mutual:{REAL}/mutual", split="validation")
    options = [letters(text) for e in examples for text in (e.reply, *e.distractors)]
    assert (counts["kept"], counts.total()) == (694, 886)
    assert max(map(options.count, set(options))) < 5


@real_files
def test_the_seed_rationales_join_the_real_corpora_by_id():
    examples, _ = read(*(f"{c}:{REAL}/{c}" for c in corpora.NAMES[:3]), rationales="seed")
    assert len(examples) > 2390
    assert all(example.rationale is not None for example in examples)
