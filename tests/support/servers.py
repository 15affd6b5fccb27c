"""Loopback servers: any ASGI app, and a scripted OpenAI-compatible upstream."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(app):
    port = free_port()
    config = uvicorn.Config(app, port=port, log_level="error", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join(10)


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {
        "id": "up",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


def completion(finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", **message},
        "finish_reason": finish_reason,
    }
    return {
        "id": "up",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


def events(chunks):
    """A streamed response, from a list or an async generator of chunks."""

    async def listed():
        for item in chunks:
            yield item

    async def lines():
        async for item in listed() if isinstance(chunks, list) else chunks:
            yield f"data: {json.dumps(item, ensure_ascii=False)}\n\n"
        yield "data: [DONE]\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream")


def says(text):
    return events([chunk(role="assistant", content=text), chunk("stop")])


class Upstream:
    """Gives the queued responses, and then echoes the last message."""

    def __init__(self):
        self.queue, self.bodies, self.headers = [], [], []
        self.app = FastAPI()
        self.app.post("/v1/chat/completions")(self._answer)

    async def _answer(self, request: Request):
        self.bodies.append(body := await request.json())
        self.headers.append(request.headers)
        if self.queue:
            return self.queue.pop(0)
        echo = f"echo {body['messages'][-1]['content']}"
        return says(echo) if body.get("stream") else completion(content=echo)
