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
