from itertools import count

import pytest

from donut.teacher import batches
from tests.support.teacher import HANG_UP, error


@pytest.fixture
def clean(build, teacher):
    dataset = build(turns=10, out="clean")
    teacher.answered.clear()
    return dataset


@pytest.mark.parametrize("limit", [("MOST_REQUESTS", 4), ("MOST_BYTES", 22_000)])
def test_requests_are_split_and_unordered_results_matched_by_id(
    build, teacher, clean, monkeypatch, limit
):
    monkeypatch.setattr(batches, *limit)
    assert build("--batch", turns=10) == clean
    sizes = [len(teacher.files[b["input_file_id"]].splitlines()) for b in teacher.batches.values()]
    assert sizes == [4, 4, 2]


@pytest.mark.parametrize(
    "endings", [["expired", "expired"], ["server_error"], ["token_limit_exceeded"] * 2]
)
def test_what_finished_is_taken_and_the_rest_asked_again(build, teacher, clean, endings):
    teacher.endings = list(endings)
    assert build("--batch", turns=10) == clean
    assert (len(teacher.batches) > len(endings), max(teacher.answered.values())) == (True, 1)


def test_settings_are_adapted_from_a_batchs_errors(build, teacher, clean):
    teacher.before = lambda body: "n" in body and error(400, "Unsupported parameter: 'n'")
    assert build("--batch", turns=10) == clean


def test_batches_that_always_fail_end_with_the_cause(build, teacher):
    teacher.endings = ["invalid_model"] * 9
    with pytest.raises(SystemExit, match="invalid_model"):
        build("--batch")
    assert len(teacher.batches) == batches.FRUITLESS_ROUNDS


def test_a_batch_whose_creation_seemed_to_fail_is_found_and_not_made_twice(build, teacher, clean):
    teacher.on_batch_created = lambda: HANG_UP
    assert (build("--batch", turns=10), len(teacher.batches)) == (clean, 1)


@pytest.mark.parametrize("again", [("--batch",), ()])
def test_an_open_batch_is_picked_up_by_the_next_run(build, teacher, clean, monkeypatch, again):
    def die(seconds):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(batches.time, "sleep", die)
        build("--batch", turns=10)
    assert build(*again, turns=10) == clean
    assert (len(teacher.batches), teacher.answered.total()) == (1, 100)


def test_a_large_job_starts_with_a_trial_batch(build, teacher, monkeypatch):
    monkeypatch.setattr(batches, "LARGE", 50)
    teacher.write = lambda *asked: "Lovely weather!"
    with pytest.raises(SystemExit, match="Stopped early"):
        build("--batch", turns=200)
    assert teacher.requests == batches.TRIAL_REQUESTS


def test_some_failed_rows_do_not_stop_a_healthy_job(build, teacher):
    numbers = count()
    teacher.before = lambda body: next(numbers) % 5 == 0 and error(500, "Oops")
    assert build("--batch", "--candidates", 1, turns=200)


def test_a_damaged_row_is_asked_for_again(build, teacher, clean):
    def damage():
        teacher.files["batch0-output"] = teacher.files["batch0-output"][:-9]

    teacher.on_batch_created = damage
    assert (build("--batch", turns=10), teacher.answered.total()) == (clean, 110)


def test_a_batch_that_is_gone_is_given_up_only_at_the_second_try(build, teacher, clean):
    teacher.on_batch_created = lambda: teacher.files.pop("batch0-output", 0) and None
    for advice in ("Check the key", "is given up;"):
        with pytest.raises(SystemExit, match=advice):
            build("--batch", turns=10)
    assert build(turns=10) == clean
