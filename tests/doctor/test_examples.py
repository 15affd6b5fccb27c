import json

import pytest

from doctor import DoctorError
from doctor.examples import read_examples
from doctor.files import MAX_LINE_CHARACTERS

GOOD = '{"context": ["Caf\u00e9?\u2028Now?"], "mine": {"a": [1, null]}}'


@pytest.mark.parametrize(
    "layout", ["{0}\n{0}", "\ufeff{0}\r\n{0}\r\n", "\n{0}\r \r{0}\n\n", "[{0},\n{0}]"]
)
def test_files_read_alike_however_they_were_saved(tmp_path, layout):
    (path := tmp_path / "a.jsonl").write_bytes(layout.format(GOOD).encode())
    assert [json.loads(e.line()) for e in read_examples([path])] == [json.loads(GOOD)] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"context": ["Hi"]', "not valid JSON"),
        ('{"turns": ["Hi"]}', "context: Field required"),
        ('{"context": "Hi"}', "context: Input should be a valid array"),
        ('{"context": ["Hi", " "]}', "the last turn is empty"),
        (
            '{"context": ["Hi"], "rationale": [{"relation": "x", "question": "q", "answer": "a"}]}',
            "unknown relation 'x'",
        ),
        pytest.param("x" * (MAX_LINE_CHARACTERS + 9), "longer than", id="long"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, line, cause):
    (path := tmp_path / "a.jsonl").write_text(f"{GOOD}\n\n{line}\n", encoding="utf-8")
    with pytest.raises(DoctorError, match=f"a.jsonl, line 3 .*{cause}"):
        read_examples([path])
    assert len(read_examples([path], limit=1)) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [(GOOD.encode("utf-16"), "not UTF-8"), (b"\n", "no examples"), (None, "No such")],
)
def test_an_unusable_file_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(DoctorError, match=cause):
        read_examples([tmp_path / "a.jsonl"])
