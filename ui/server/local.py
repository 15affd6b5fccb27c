"""Answers a chat completion request with a responder that runs in this process."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Literal

from pydantic import BaseModel, Field

from agent import Agent, Reply, Sampling, Thought
from doctor.chat import LocalChat
from doctor.dialogue import TOOL_ROLES, messages_of
from doctor.errors import DoctorError
from ui.server.wire import ChatRequest, Envelope, Json, in_thread


class _Options(BaseModel):
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: str | list[str] | None = None
    n: Literal[1] | None = None
    stream_options: Json | None = None
    response_format: Json | None = None
    tools: list[Json] | None = None


class Local:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    async def answer(self, request: ChatRequest) -> AsyncGenerator[Json, None]:
        """The chunks of a stream, or else the one whole completion."""
        options = self._options(request)
        envelope = Envelope(request)
        message = {"content": ""}
        end = Reply("")
        async with aclosing(in_thread(self._deltas(request, options))) as deltas:
            async for delta in deltas:
                if isinstance(delta, Reply):
                    end = delta
                    continue
                field, text = delta
                message[field] = message.get(field, "") + text
                if request.stream:
                    yield envelope.chunk(**{field: text})
        counts = {"prompt_tokens": end.prompt_tokens, "completion_tokens": end.written_tokens}
        usage = {"usage": counts | {"total_tokens": sum(counts.values())}}
        if not request.stream:
            yield envelope.completion(end.finish, **message) | usage
            return
        yield envelope.chunk(end.finish)
        if (options.stream_options or {}).get("include_usage"):
            yield envelope.chunk() | {"choices": []} | usage

    def _options(self, request: ChatRequest) -> _Options:
        options = _Options.model_validate(request.model_extra)
        uses_tools = any(m["role"] in TOOL_ROLES for m in messages_of(request.messages))
        if options.tools or (uses_tools and isinstance(self.agent.responder, LocalChat)):
            raise DoctorError("Tools need a responder on a server that has them (--base-url).")
        if (options.response_format or {}).get("type", "text") != "text":
            raise DoctorError("response_format needs a responder on a server (--base-url).")
        return options

    def _deltas(
        self, request: ChatRequest, options: _Options
    ) -> Generator[tuple[str, str] | Reply, None, None]:
        """Each new piece of a message field, and then how the reply ended."""
        stops = [options.stop] if isinstance(options.stop, str) else options.stop or []
        sampling = Sampling(
            options.temperature,
            options.top_p,
            None if options.seed is None else options.seed % 2**64,
            options.max_completion_tokens or options.max_tokens,
            tuple(filter(None, stops)),
        )
        thought = ""
        events = self.agent.stream(request.messages, reasoning=request.reasoning, sampling=sampling)
        with closing(events):
            for event in events:
                if isinstance(event, Thought):
                    yield "reasoning_content", str(event.rationale).removeprefix(thought)
                    thought = str(event.rationale)
                else:
                    yield event if isinstance(event, Reply) else ("content", event.text)
