import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import openai
import pytest
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse

from agent import Agent
from agent.responders import FunctionChat, load_responder
from tests.support import cli
from tests.support.fakes import RATIONALE, FakeReasoner
from tests.support.servers import chunk, completion, events, free_port, serving, wait_for
from ui.server import Limits
from ui.server.app import create_app

HI = [{"role": "user", "content": "Hi"}]
CALL = {"id": "1", "type": "function", "function": {"name": "book", "arguments": "{}"}}


def connect(url, key="none"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=120)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(responder, reasoner=None, key="", **limits):
            app = create_app(Agent(reasoner or FakeReasoner(), responder), key, Limits(**limits))
            return stack.enter_context(connect(stack.enter_context(serving(app)), key or "none"))

        yield start


@pytest.fixture
def remote(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-upstream")
    return load_responder("theirs", upstream.url)


@pytest.fixture(params=["remote", "function"])
def echo(request, remote):
    return (
        remote if request.param == "remote" else FunctionChat(lambda m: f"echo {m[-1]['content']}")
    )


def ask(client, messages=HI, model="doctor", **options):
    return client.chat.completions.create(model=model, messages=messages, **options)


def streamed(client, messages=HI, model="doctor", **options):
    """The whole answer, as the openai client itself puts a stream together."""
    with client.chat.completions.stream(model=model, messages=messages, **options) as stream:
        return stream.get_final_completion()


@pytest.mark.parametrize("how", [ask, streamed])
def test_the_first_model_reasons_and_the_second_does_not(serve, echo, how):
    client = serve(echo, reasoner := FakeReasoner())
    reasoning, plain = (model.id for model in client.models.list())
    message = how(client, model=reasoning).choices[0].message
    assert (message.role, message.reasoning_content) == ("assistant", str(RATIONALE))
    message = how(client, model=plain).choices[0].message
    assert message.content == "echo Hi"
    assert not message.model_extra
    assert len(reasoner.dialogues) == 1


def test_the_request_goes_upstream_whole_with_the_notes_and_the_upstreams_key(
    serve, remote, upstream
):
    parts = [
        {"type": "text", "text": "This?"},
        {"type": "image_url", "image_url": {"url": "data:,"}},
    ]
    history = [
        {"role": "user", "content": parts, "name": "sam"},
        {"role": "assistant", "content": "Yes"},
    ]
    extra = {
        "tools": [{"type": "function", "function": {"name": "book"}}],
        "n": 2,
        "top_k": 5,
        "user": None,
    }
    ask(serve(remote, key="clients-key"), [*history, *HI], model="whatever", extra_body=extra)
    body = upstream.bodies[0]
    messages = body.pop("messages")
    assert body == {"model": "theirs", **extra}
    assert history[0] in messages
    assert "The user cannot eat peanuts." in str(messages)
    assert upstream.headers[0]["authorization"] == "Bearer sk-upstream"


def test_tool_calls_usage_and_unknown_fields_come_back(serve, remote, upstream):
    extra = {
        "usage": {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3},
        "timings": {"ms": 4},
    }
    upstream.queue += [
        completion("tool_calls", content=None, tool_calls=[CALL]) | extra,
        events(
            [
                chunk(role="assistant", tool_calls=[CALL | {"index": 0}]),
                chunk("tool_calls"),
                chunk() | {"choices": []} | extra,
            ]
        ),
    ]
    client = serve(remote)
    whole = ask(client).to_dict()
    assert whole["choices"][0]["message"]["tool_calls"] == [CALL]
    assert whole.items() >= extra.items()
    chunks = [part.to_dict() for part in ask(client, stream=True)]
    assert chunks[-3]["choices"][0]["delta"]["tool_calls"] == [CALL | {"index": 0}]
    assert chunks[-1].items() >= extra.items()
    assert len({part["id"] for part in chunks}) == 1


def test_a_tool_result_sets_off_no_reasoning(serve, remote, upstream):
    messages = [
        *HI,
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ]
    ask(serve(remote, reasoner := FakeReasoner()), messages)
    assert (reasoner.dialogues, upstream.bodies[0]["messages"]) == ([], messages)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_the_upstreams_own_reasoning_follows_ours(serve, remote, upstream, field):
    pieces = [chunk(**{field: "h"}), chunk(**{field: "m"}), chunk("stop", content="A\u2028B")]
    upstream.queue += [completion(content="A\u2028B", **{field: "hm"}), events(pieces)]
    client = serve(remote)
    for how in (ask, streamed):
        message = how(client).choices[0].message
        assert (message.reasoning_content, message.content) == (f"{RATIONALE}\n\nhm", "A\u2028B")


def test_chunks_are_relayed_as_they_come(serve, remote, upstream):
    arrived = threading.Event()

    async def waiting():
        yield chunk(content="first")
        yield chunk("stop", content=f" {await asyncio.to_thread(arrived.wait, 20)}")

    upstream.queue.append(events(waiting()))
    text = ""
    for part in ask(serve(remote), stream=True):
        text += part.choices[0].delta.content or ""
        if text:
            arrived.set()
    assert text == "first True"


def test_upstream_errors_pass_through_without_the_key(serve, remote, upstream):
    body = {"message": "Slow down, sk-upstream", "code": "rate_limit", "mine": 1}
    upstream.queue += [JSONResponse({"error": body}, 429, {"retry-after": "7"}) for _ in range(3)]
    upstream.queue += [PlainTextResponse("Bad gateway", 503), events([chunk(content="Half")])]
    client = serve(remote)
    expected = body | {"message": "Slow down, [key]"}
    for options in ({}, {"stream": True, "model": "doctor-plain"}):
        with pytest.raises(openai.RateLimitError) as caught:
            ask(client, **options)
        assert (caught.value.body, caught.value.response.headers["retry-after"]) == (expected, "7")
    with pytest.raises(openai.APIError) as caught:  # the rationale has gone out under a 200
        streamed(client)
    assert caught.value.body == expected
    with pytest.raises(openai.InternalServerError, match=r"503.*Bad gateway"):
        ask(client)
    with pytest.raises(openai.APIError, match="broke off"):
        streamed(client)


def test_an_upstream_that_is_down_is_a_502(serve):
    with pytest.raises(openai.InternalServerError, match=r"502.*Cannot reach"):
        ask(serve(load_responder("m", f"http://127.0.0.1:{free_port()}/v1")))


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", ["remote", "function"])
def test_a_client_that_hangs_up_stops_the_work_and_frees_its_place(
    serve, remote, upstream, kind, stream
):
    stopped = threading.Event()

    def endless(messages=None):
        try:
            for _ in range(6000):
                time.sleep(0.01)
                yield " "
        finally:
            stopped.set()

    async def endless_body():
        for piece in endless():
            await asyncio.sleep(0)
            yield piece

    upstream.queue.append(StreamingResponse(endless_body()))
    client = serve(remote if kind == "remote" else FunctionChat(endless), requests=1)
    if kind == "function" and stream:
        with ask(client, model="doctor-plain", stream=True) as chunks:
            next(chunks)
    else:
        hang_up_on(client, stream)
    assert stopped.wait(20)
    wait_for(
        lambda: (
            post(client, json={"messages": [{"role": "user", "content": ""}]}).status_code == 400
        )
    )


def hang_up_on(client, stream):
    async def briefly():
        async with httpx2.AsyncClient() as http:
            body = {"model": "doctor-plain", "messages": HI, "stream": stream}
            await asyncio.wait_for(http.post(f"{client.base_url}chat/completions", json=body), 2)

    with pytest.raises(TimeoutError):
        asyncio.run(briefly())


def post(client, **options):
    return httpx2.post(f"{client.base_url}chat/completions", **options)


def test_sixteen_clients_each_get_their_own_text(serve, echo):
    client = serve(echo, FakeReasoner(pause=0.01))

    def talk(number):
        messages = [{"role": "user", "content": f"client {number}."}]
        return (streamed if number % 2 else ask)(client, messages).choices[0].message.content

    with ThreadPoolExecutor(16) as pool:
        for number, text in enumerate(pool.map(talk, range(64), timeout=120)):
            assert text.startswith(f"echo client {number}.")


def test_a_full_queue_gets_429(serve):
    entered, release = threading.Event(), threading.Event()
    client = serve(FunctionChat(lambda m: entered.set() or str(release.wait(20))), requests=1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask, client)
        assert entered.wait(20)
        with pytest.raises(openai.RateLimitError):
            ask(client)
        release.set()
        assert first.result().choices[0].message.content == "True"


@pytest.mark.parametrize(
    ("status", "cause", "options"),
    [
        (
            413,
            "larger than 1 MB",
            {"json": {"messages": [{"role": "user", "content": "x" * 1_100_000}]}},
        ),
        (
            415,
            "application/json",
            {"content": "{}", "headers": {"content-type": "text/plain; json"}},
        ),
        (403, "localhost", {"json": {"messages": HI}, "headers": {"host": "attacker.test"}}),
        (400, "Invalid JSON", {"content": "{", "headers": {"content-type": "application/json"}}),
        (400, "messages", {"json": {"messages": []}}),
        (400, "empty", {"json": {"messages": [{"role": "user", "content": ""}], "stream": True}}),
        (400, "role", {"json": {"messages": [{"content": "Hi"}]}}),
        (400, "n: ", {"json": {"messages": HI, "n": 2}}),
        (400, "Tools need", {"json": {"messages": HI, "tools": [{}]}}),
    ],
)
def test_a_bad_request_gets_its_status_and_cause(serve, status, cause, options):
    response = post(serve(FunctionChat(lambda m: "Hello"), megabytes=1), **options)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_a_key_guards_every_route(serve, echo):
    stranger = serve(echo, key="right").with_options(api_key="wrong")
    for request in (stranger.models.list, lambda: ask(stranger)):
        with pytest.raises(openai.AuthenticationError):
            request()


def test_the_command_serves_a_local_model_with_usage_and_limits(adapter):
    with cli.running("serve", "--reasoner", adapter) as url, connect(url) as client:
        whole = ask(client, max_tokens=1)
        *chunks, last = ask(
            client, max_completion_tokens=1, stream=True, stream_options={"include_usage": True}
        )
    assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "length"
    assert (
        "".join(c.choices[0].delta.content or "" for c in chunks)
        == whole.choices[0].message.content
    )
    assert last.usage == whole.usage
    assert whole.usage.prompt_tokens > 10
