"""The server's routes and guards: the key, the size limit, the queue, and clients that hang up."""

import json
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from agent import Agent
from doctor.errors import DoctorError, first_problem
from doctor.remote import RemoteChat, ServerError
from ui.server import LOOPBACK, PLAIN_MODEL, REASONING_MODEL, Limits
from ui.server.local import Local
from ui.server.relay import Relay
from ui.server.wire import ApiError, ChatRequest, Json

EXPECTED = (ApiError, DoctorError, ValidationError)
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


def create_app(agent: Agent, key: str, limits: Limits) -> FastAPI:
    responder = agent.responder
    backend = (
        Relay(agent.reasoner, responder) if isinstance(responder, RemoteChat) else Local(agent)
    )
    places = anyio.Semaphore(limits.requests)

    async def admit(request: Request) -> None:
        offered = request.headers.get("authorization", "").removeprefix("Bearer ")
        if key and not secrets.compare_digest(offered.encode(), key.encode()):
            raise ApiError(401, "Send this server's API key as a bearer token.")
        # Otherwise a web page could use the server, by pointing its own name at this machine.
        if not key and request.url.hostname not in LOOPBACK:
            raise ApiError(403, "Without an API key, this server answers only to localhost.")

    app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
    for kind in EXPECTED:
        app.add_exception_handler(kind, lambda _, error: _error_response(error))

    @app.get("/v1/models")
    async def models() -> Json:
        details = {"object": "model", "created": 0, "owned_by": "dialogue-cot"}
        names = (REASONING_MODEL, PLAIN_MODEL)
        return {"object": "list", "data": [{"id": name, **details} for name in names]}

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        chat = ChatRequest.model_validate_json(await _read_body(request, limits.megabytes))
        return _Answer(backend.answer(chat), bool(chat.stream), places)

    return app


async def _read_body(request: Request, megabytes: int) -> bytes:
    # A browser sends other types to any site without asking it first.
    if "json" not in request.headers.get("content-type", "").partition(";")[0]:
        raise ApiError(415, "Send the request with Content-Type: application/json.")
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > megabytes * 1_000_000:
            raise ApiError(413, f"The request is larger than {megabytes} MB (--max-request-mb).")
    return bytes(body)


class _Answer(Response):
    """Does the work while it holds a place in the queue, and only while the client listens."""

    def __init__(
        self, parts: AsyncGenerator[Json, None], stream: bool, places: anyio.Semaphore
    ) -> None:
        super().__init__()
        self.parts = parts
        self.stream = stream
        self.places = places

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.places.value:
            full = ApiError(429, "The server's queue is full (--max-queue).", {"retry-after": "1"})
            await _error_response(full)(scope, receive, send)
            return
        async with self.places, aclosing(self.parts), anyio.create_task_group() as tasks:

            async def cancel_on_hang_up() -> None:
                while (await receive())["type"] != "http.disconnect":
                    pass
                tasks.cancel_scope.cancel()

            tasks.start_soon(cancel_on_hang_up)
            await self._send(scope, receive, send)
            tasks.cancel_scope.cancel()

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            first = await anext(self.parts)  # until there is one, an error can still set the status
        except EXPECTED as error:
            await _error_response(error)(scope, receive, send)
            return
        if not self.stream:
            await JSONResponse(first)(scope, receive, send)
            return

        async def event(data: str, more: bool = True) -> None:
            body = f"data: {data}\n\n".encode()
            await send({"type": "http.response.body", "body": body, "more_body": more})

        await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        await event(json.dumps(first))
        try:
            async for part in self.parts:
                await event(json.dumps(part))
        except EXPECTED as error:
            body = _as_api_error(error).body
            await event(json.dumps(body if "error" in body else {"error": body}), more=False)
        else:
            await event("[DONE]", more=False)


def _as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, ValidationError):
        return ApiError(400, f"{first_problem(error)}.")
    return ApiError(502 if isinstance(error, ServerError) else 400, str(error))


def _error_response(error: Exception) -> Response:
    problem = _as_api_error(error)
    return JSONResponse(problem.body, problem.status, problem.headers)
