import pytest
from fastapi.responses import JSONResponse

from doctor import DoctorError, remote
from doctor.chat import Turn
from doctor.models.decoding import Completion, Finish, Sampling
from doctor.remote import RemoteChat, Server
from tests.support.servers import chunk, events, free_port

HI = Turn(["Hi"])


def error(status, message, **headers):
    return JSONResponse({"error": {"message": message}}, status, headers)


@pytest.fixture
def chat(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    return RemoteChat("m", Server(upstream.url))


def test_only_what_was_asked_for_is_sent_and_a_batch_keeps_its_order(chat, upstream):
    replies = chat.complete(Turn([str(n)]) for n in range(20))
    assert [reply.text for reply in replies] == [f"echo {n}" for n in range(20)]
    assert set(upstream.bodies[0]) == {"model", "messages", "stream"}  # no `n`, which some reject


def test_a_rejected_setting_is_adapted_once_and_said(chat, upstream, capsys):
    upstream.queue += [
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        error(400, "Unsupported value: 'temperature' does not support 0 with this model."),
    ]
    for _ in range(2):
        assert chat.reply(HI, Sampling(temperature=0, max_tokens=9)).text == "echo Hi"
    assert len(upstream.bodies) == 4
    assert upstream.bodies[0]["max_tokens"] == 9  # first, since Ollama ignores the newer name
    assert set(upstream.bodies[3]) == {"model", "messages", "stream", "max_completion_tokens"}
    assert capsys.readouterr().err.count("rejects") == 2


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([chunk(reasoning="hm"), chunk("length", content=None)], "tokens on thinking"),
        ([chunk(reasoning_content="hm"), chunk("length")], "tokens on thinking"),
        ([chunk(content="<think>A draft reply"), chunk("length")], "tokens on thinking"),
        ([chunk("content_filter")], "content_filter"),
        ([chunk(content="Half a")], "broke off"),
    ],
)
def test_an_unusable_answer_is_a_named_error(chat, upstream, chunks, cause):
    upstream.queue.append(events(chunks))
    with pytest.raises(DoctorError, match=cause):
        chat.reply(HI)


@pytest.mark.parametrize(
    "complaint",
    ["`temperature` is deprecated for this model", "`temperature` and `top_p` cannot both be set"],
)
def test_other_wordings_of_a_refusal_are_understood(chat, upstream, complaint):
    upstream.queue.append(error(400, complaint))
    chat.reply(HI, Sampling(temperature=0.7, top_p=0.9))
    assert ("temperature" in upstream.bodies[1], upstream.bodies[1]["top_p"]) == (False, 0.9)


@pytest.mark.parametrize(
    ("content", "reply"),
    [
        ("<think>Hm.</think> Yes.", "Yes."),
        ("Hm.\n</think>\n\nYes.", "Yes."),
        ("Write\n<think>\nand\n</think>", "Write\n<think>\nand\n</think>"),
        ("Close it with </think>.", "Close it with </think>."),
    ],
)
def test_thinking_is_left_out_even_if_the_template_opened_it(chat, upstream, content, reply):
    upstream.queue.append(events([*(chunk(content=letter) for letter in content), chunk("stop")]))
    assert chat.reply(HI).text == reply


def test_a_reply_that_was_cut_off_says_so(chat, upstream):
    upstream.queue.append(events([chunk(content="Half a"), chunk("length")]))
    assert chat.reply(HI) == Completion("Half a", Finish.LENGTH)


def test_rate_limits_are_waited_out_past_the_clients_usual_two_retries(chat, upstream):
    upstream.queue += [error(429, "Slow down", **{"retry-after-ms": "1"}) for _ in range(4)]
    assert chat.reply(HI).text == "echo Hi"


def test_a_bad_key_is_named_but_never_shown(chat, upstream):
    upstream.queue.append(error(401, "Incorrect API key: sk-secret"))
    with pytest.raises(DoctorError, match=r"401.*check OPENAI_API_KEY") as caught:
        chat.reply(HI)
    assert "sk-secret" not in f"{caught.value} {chat.server} {chat.identity}"


def test_a_server_that_is_down_is_named(monkeypatch):
    monkeypatch.setattr(remote, "RETRIES", 0)
    with pytest.raises(DoctorError, match=r"Cannot reach http://127\.0\.0\.1"):
        RemoteChat("m", Server(f"http://127.0.0.1:{free_port()}/v1")).reply(HI)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8080",
        "http://localhost:PORT",
        "http://me:secret@localhost/v1",
        "http://localhost?key=secret",
    ],
)
def test_a_bad_url_is_refused_without_showing_a_secret(url):
    with pytest.raises(DoctorError, match="URL") as caught:
        Server(url)
    assert "secret" not in str(caught.value)


def test_headers_that_are_meant_for_openai_reach_no_other_role(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer gateway\napi-key: second")
    monkeypatch.setenv("DOCTOR_JUDGE_API_KEY", "judge")
    RemoteChat("m", Server(upstream.url, "DOCTOR_JUDGE_API_KEY")).reply(HI)
    assert (upstream.headers[0]["authorization"], "api-key" in upstream.headers[0]) == (
        "Bearer judge",
        False,
    )
