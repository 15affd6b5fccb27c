import io
import json
import re
import resource
import signal
import subprocess
import time
from itertools import count

import pytest

from doctor.cache import Cache
from doctor.remote import Server
from donut.run.folder import RationaleRecord, locked
from donut.teacher import TeacherSettings
from donut.teacher.budget import Budget
from donut.teacher.pace import Pace
from donut.teacher.wire import Wire
from tests.support import cli
from tests.support.servers import free_port, wait_for
from tests.support.teacher import error, rationale, write_dialogues

KEY = "sk-a-long-enough-secret"
PRICES = ("--input-price", 2, "--output-price", 8)


def cost(teacher):
    return (teacher.input_tokens * 2 + teacher.output_tokens * 8) / 1e6


def test_the_prompt_is_paid_once_a_turn_and_only_its_last_message_varies(
    build, teacher, candidates
):
    build()
    first, second = teacher.bodies[:2]
    assert (len(teacher.bodies), len(candidates()), first["n"]) == (6, 60, 10)
    assert (first["temperature"], first["max_tokens"]) == (0.5, 300)
    assert [m["role"] for m in first["messages"]] == ["system", *["user", "assistant"] * 5, "user"]
    assert first["messages"][:-1] == second["messages"][:-1]
    assert first["messages"][-1]["content"].endswith("Person B's reply: I'll hold it for you.")


def test_each_sample_is_cached_by_all_that_shapes_it(build, teacher, scorers):
    first = build("--candidates", 3)
    scored = scorers.critic.asked
    assert build("--candidates", 3) == first
    assert (teacher.answered.total(), scorers.critic.asked) == (18, scored)
    build("--candidates", 4, turns=7)  # one more sample for each turn, and one more turn
    assert (teacher.answered.total(), max(teacher.answered.values())) == (28, 1)
    for change in (("--temperature", 0.9), ("--seed", 1), ("--hops", 4), ("--teacher", "other")):
        before = teacher.requests
        build("--candidates", 3, *change)
        assert teacher.requests == before + 6
    assert build("--candidates", 3) == first


def test_a_fixed_parser_reads_the_stored_text_anew(build, teacher, monkeypatch):
    teacher.write = lambda *asked: rationale(*asked).replace("Subanswer", "Reason")
    with pytest.raises(SystemExit, match="20 of 20 answers were of no use|last 20 answers"):
        build(turns=2)
    monkeypatch.setattr("doctor.subquestions._ANSWER", re.compile(r"Reason \d:"))
    assert build(turns=2)
    assert teacher.requests == 2


@pytest.mark.parametrize(
    ("choice", "problem"),
    [
        ("I'd rather not.", "not in `Subquestion` lines"),
        ("None of this makes sense.", "not in `Subquestion` lines"),
        (f"<think>{rationale('', 0)}", "thinking"),
        (f"<think>{rationale('', 0)}</think>No.", "not in `Subquestion` lines"),
        (f"{rationale('', 0)}</think>No.", "not in `Subquestion` lines"),
        ({"message": {"content": None, "reasoning": "Hm"}, "finish_reason": "length"}, "thinking"),
        ({"message": {"content": "", "reasoning_content": "Hm"}}, "thinking"),
        ({"message": {"content": rationale("", 0)[:-9]}, "finish_reason": "length"}, "cut off"),
        ({"message": {"content": None, "refusal": "No."}}, "refused"),
        (rationale("", 0).replace("xAttr", "xReason"), "not on the list"),
        (rationale("", 0) + "\n" + rationale("", 1), "too many hops"),
    ],
)
def test_a_reject_keeps_its_text_and_reason(build, teacher, candidates, choice, problem):
    teacher.write = lambda question, seed: rationale(question, seed) if seed else choice
    build(turns=1)
    reject, *others = candidates()
    assert problem in reject["problem"]
    assert (reject["rejected"], reject["rationale"]) == ("form", None)
    assert (
        reject["text"] == choice
        if isinstance(choice, str)
        else reject["text"] + reject["reasoning"]
    )
    assert all(other["critic"] and other["helpfulness"] for other in others)


@pytest.mark.parametrize(
    ("limit", "complaint"),
    [
        (1, None),
        (3, None),
        (1, "Unsupported parameter: 'n' is not supported with this model."),
        (1, "n: Input should be less than or equal to 1"),
        (4, "n_cmpl cannot be greater than the number of slots, please increase -np"),
    ],
)
def test_n_is_used_where_it_works_and_topped_up(build, teacher, command, limit, complaint):
    clean = build(out="clean")
    teacher.answered.clear()
    teacher.most_choices = limit
    teacher.before = lambda body: complaint and body.get("n", 0) > limit and error(400, complaint)
    assert build() == clean
    assert max(teacher.answered.values()) == 1
    assert all(body.get("n") != 1 for body in teacher.bodies)
    assert ("rejects n=" in command.err) == bool(complaint)


def test_a_rejected_setting_is_adapted_once_and_said(build, teacher, command):
    def fussy(body):
        rejected = [name for name in ("max_tokens", "temperature") if name in body]
        return rejected and error(400, f"Unsupported parameter: '{rejected[0]}'.")

    teacher.before = fussy
    assert build()
    assert (teacher.requests, command.err.count("rejects")) == (8, 2)
    assert teacher.bodies[-1]["max_completion_tokens"] == 300


def test_faults_change_nothing(build, teacher):
    clean = build(turns=40, out="clean")
    teacher.faults = 0.3
    assert build(turns=40) == clean
    assert teacher.requests > 2 * 40


def test_a_request_too_large_for_the_account_stops_the_run_at_once(build, teacher):
    teacher.before = lambda body: error(429, "Request too large", "rate_limit_exceeded")
    with pytest.raises(SystemExit, match="Request too large"):
        build(turns=1)
    assert teacher.requests == 1


def test_thinking_that_only_the_total_counts_is_billed():
    budget = Budget(Cache(None), TeacherSettings(input_price=0, output_price=1e6))
    body = {"usage": {"prompt_tokens": 12, "completion_tokens": 2, "total_tokens": 331}}
    assert Wire("m", Server("http://localhost/v1"), budget).read(body, range(1))[1].cost == 319


@pytest.mark.parametrize("code", ["rate_limit_exceeded", "RESOURCE_EXHAUSTED"])
def test_a_storm_of_429s_uses_up_no_tries(build, teacher, candidates, code):
    left = count(20, -1)
    teacher.before = lambda body: next(left) > 0 and error(429, "See billing", code)
    build(turns=1)
    assert not any(candidate["problem"] for candidate in candidates())


def test_workers_share_one_pause_and_their_number_adapts():
    pace = Pace(16)
    for _ in range(30):
        pace.succeeded()
    assert pace.allowed == 16
    with pace.turn(bool) as first, pace.turn(bool) as second:
        began = time.monotonic()
        pace.failed(first, True, 0.2)
        pace.failed(second, True, None)
    assert (pace.allowed, pace.failures) == (8, 1)
    with pace.turn(bool):
        assert time.monotonic() - began >= 0.2


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (error(401, f"Bad key {KEY}"), "check OPENAI_API_KEY"),
        (error(429, "You ran out", "insufficient_quota"), "You ran out"),
        (error(404, "No such model"), "No such model"),
    ],
)
def test_a_bad_key_or_empty_account_stops_at_once(
    build, teacher, monkeypatch, tmp_path, response, cause
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    teacher.write = lambda *asked: f"{rationale(*asked)} {KEY}"
    earlier = build()
    teacher.before = lambda body: response
    with pytest.raises(SystemExit, match=cause) as stop:
        build("--temperature", 1, turns=50)
    assert (teacher.requests, teacher.keys) == (7, {f"Bearer {KEY}"})
    assert len((tmp_path / "run/donut.jsonl").read_text().splitlines()) == len(earlier)
    stored = b"".join(p.read_bytes() for p in (tmp_path / "run").rglob("*") if p.is_file())
    assert KEY.encode() not in stored + str(stop.value).encode()


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (None, "Stopped early.*Lovely weather"),
        (error(400, "Too long"), "Stopped early.*Too long"),
        (error(500, "Oops"), "in a row.*Oops"),
    ],
)
def test_a_hopeless_teacher_is_stopped_early_with_an_example(build, teacher, response, cause):
    teacher.write, teacher.before = lambda *asked: "Lovely weather!", lambda body: response
    with pytest.raises(SystemExit, match=cause):
        build(turns=500)
    assert teacher.requests < 25


def test_a_server_that_is_down_is_named_and_costs_nothing(build, tmp_path):
    with pytest.raises(SystemExit, match=r"Cannot reach http://127\.0\.0\.1"):
        build(*PRICES, "--base-url", f"http://127.0.0.1:{free_port()}/v1")
    assert build(*PRICES, "--max-cost", 0.07, turns=1)


def test_a_turn_that_gets_no_answer_is_asked_again_by_the_next_run(build, teacher, candidates):
    teacher.before = lambda body: "Parcel 3 " in str(body) and error(500, "Oops")
    with pytest.raises(SystemExit, match="10 candidates are missing.*Oops"):
        build()
    assert [c["rejected"] for c in candidates()].count("no answer") == 10
    teacher.before, before = lambda body: None, teacher.requests
    build()
    assert teacher.requests == before + 1


@pytest.mark.parametrize("status", [400, 500])
def test_turns_that_always_fail_do_not_stop_a_resumed_run(build, teacher, candidates, status):
    teacher.before = lambda body: re.search(r"Parcel \d*9 ", str(body)) and error(status, "No")
    for turns in (70, 100):
        with pytest.raises(SystemExit, match=f"{turns} candidates are missing"):
            build(turns=turns)
    assert len(candidates()) == 1000


def test_a_stand_in_key_is_not_struck_out_of_answers(build, monkeypatch):
    clean = build(out="clean")
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    assert build() == clean


def test_what_was_bought_without_prices_counts_towards_a_later_cap(build, teacher):
    build(turns=10)
    with pytest.raises(SystemExit, match="--max-cost"):
        build(*PRICES, "--max-cost", 0.2, turns=60)
    assert 0.15 < cost(teacher) <= 0.2


def test_the_estimate_comes_first_and_a_dry_run_spends_nothing(build, teacher, command, tmp_path):
    build("--dry-run", *PRICES, turns=20)
    assert (teacher.requests, (tmp_path / "run").exists()) == (0, False)
    assert "20 requests for 200 samples" in command.err
    estimate = float(command.err.split("costs about $")[1].split()[0].rstrip("."))
    build(*PRICES, turns=20)
    assert 0.7 < estimate / cost(teacher) < 1.5


def test_a_person_is_asked_before_money_is_spent(build, teacher, monkeypatch):
    monkeypatch.setattr("sys.stdin", typed := io.StringIO("n\n"))
    typed.isatty = lambda: True
    with pytest.raises(SystemExit):
        build()
    assert teacher.requests == 0
    assert build("--yes")


@pytest.mark.parametrize("way", [(), ("--batch",)])
def test_the_cost_cap_counts_requests_in_flight_and_earlier_runs(build, teacher, candidates, way):
    teacher.before = lambda body: time.sleep(0.02)
    for _ in range(2):
        with pytest.raises(SystemExit, match="--max-cost 0.2"):
            build(*PRICES, *way, "--max-cost", 0.2, turns=60)
        assert 0.15 < cost(teacher) <= 0.2
    assert len(candidates()) == teacher.answered.total()
    build(*PRICES, *way, "--max-cost", 1, turns=60)
    assert (len(candidates()), max(teacher.answered.values())) == (600, 1)


def test_the_request_cap_counts_retries(build, teacher):
    teacher.faults = 0.4
    with pytest.raises(SystemExit, match="--max-requests 25"):
        build("--max-requests", 25, turns=60)
    assert teacher.requests == 25


def test_cached_tokens_are_priced_as_such(build, teacher, tmp_path):
    teacher.cached_tokens = 500
    build(*PRICES, "--cached-price", 0.5)
    spent = RationaleRecord.read(tmp_path / "run").spent
    assert (spent.requests, spent.cached) == (6, 3000)
    assert spent.cost == pytest.approx(cost(teacher) - 3000 * 1.5 / 1e6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--max-cost", 1), "needs both --input-price"),
        (("--relations", "xHope"), "Unknown relation"),
    ],
)
def test_bad_settings_are_refused_before_any_request(build, teacher, options, cause):
    with pytest.raises(SystemExit, match=cause):
        build(*options)
    assert teacher.requests == 0


def test_a_folder_in_use_or_with_other_files_is_left_alone(build, teacher, tmp_path):
    with locked(tmp_path / "run"), pytest.raises(SystemExit, match="Another process"):
        build()
    (tmp_path / "run/README.md").write_text("mine")
    with pytest.raises(SystemExit, match="is not a run"):
        build()
    assert (teacher.requests, (tmp_path / "run/README.md").read_text()) == (0, "mine")


def as_process(teacher, folder, out):
    source = write_dialogues(folder / "many.jsonl", 150)
    options = f"--teacher m --base-url {teacher.url} --critic none --scorer none --concurrency 4"
    return [cli.DONUT, "build", source, "--out", folder / out, *options.split()]


def test_kills_lose_only_the_requests_in_flight(teacher, tmp_path):
    subprocess.run(as_process(teacher, tmp_path, "clean"), check=True, capture_output=True)
    teacher.answered.clear()
    teacher.faults = 0.2
    command = as_process(teacher, tmp_path, "run")
    for answers, kill in ((300, signal.SIGKILL), (600, signal.SIGINT), (900, signal.SIGKILL)):
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            wait_for(lambda: len(teacher.answered) >= answers)  # noqa: B023
            process.send_signal(kill)
            assert b"Traceback" not in process.communicate()[1]
    subprocess.run(command, check=True, capture_output=True)
    for name in ("donut.jsonl", "candidates.jsonl"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "clean" / name).read_bytes()
    assert teacher.answered.total() - 1500 <= 2 * 4 * 10


def test_a_full_disk_leaves_the_run_resumable(teacher, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    command = as_process(teacher, tmp_path, "run")
    failed = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_disk)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert "Free some disk space" in failed.stderr
    assert 0 < teacher.requests < 150
    subprocess.run(command, check=True, capture_output=True)
    assert json.loads((tmp_path / "run/run.json").read_text())["turns"] == 150
    assert teacher.answered.total() - 1500 <= 4 * 10
