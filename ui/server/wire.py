"""The shapes of OpenAI's chat completions API, and the bridge from blocking streams to it."""

import math
import time
import uuid
from collections.abc import AsyncGenerator, Generator
from contextlib import closing
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import anyio
from pydantic import BaseModel, ConfigDict, Field

from ui.server import PLAIN_MODEL, REASONING_MODEL

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")


class ChatRequest(BaseModel):
    """The fields that we read whoever responds; the others are kept as they came."""

    model_config = ConfigDict(extra="allow")

    model: str = REASONING_MODEL
    messages: list[Json] = Field(min_length=1)
    stream: bool | None = None

    @property
    def reasoning(self) -> bool:
        """Any other name reasons, so that a client need change nothing but its URL."""
        return self.model != PLAIN_MODEL


class ApiError(Exception):
    """An error with the status, body and headers that the client is to get."""

    def __init__(
        self, status: int, error: str | Json, headers: dict[str, str] | None = None
    ) -> None:
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.status = status
        self.headers = headers
        self.body = (
            {"error": {"message": error, "type": kind, "param": None, "code": None}}
            if isinstance(error, str)
            else error
        )


class Envelope:
    """What all parts of one answer share."""

    def __init__(self, request: ChatRequest) -> None:
        self.id = f"chatcmpl-{uuid.uuid4().hex}"
        model = REASONING_MODEL if request.reasoning else PLAIN_MODEL
        self.fields = {"id": self.id, "created": int(time.time()), "model": model}
        self.opened = False

    def chunk(self, finish_reason: str | None = None, **delta: str) -> Json:
        if not self.opened:
            self.opened = True
            delta = {"role": "assistant", **delta}
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**self.fields, "object": "chat.completion.chunk", "choices": [choice]}

    def completion(self, finish_reason: str, **message: str) -> Json:
        message = {"role": "assistant", **message}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        return {**self.fields, "object": "chat.completion", "choices": [choice]}


async def in_thread(stream: Generator[T, None, None]) -> AsyncGenerator[T, None]:
    """A blocking stream's items. If the request is cancelled, the stream is closed at its next."""
    unlimited = anyio.CapacityLimiter(math.inf)  # the queue's limit already bounds the threads

    def step() -> list[T]:
        return list(islice(stream, 1))

    with closing(stream):
        while items := await anyio.to_thread.run_sync(step, limiter=unlimited):
            yield items[0]
