"""Answers a chat completion request by reasoning, then relaying it to the responder's server."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx2
import openai

from doctor.dialogue import Dialogue, awaits_reasoning, messages_of
from doctor.rationale import Rationale
from doctor.reasoners import Reasoner
from doctor.remote import RemoteChat
from ui.server.wire import ApiError, ChatRequest, Envelope, Json, in_thread

RELAYED_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "x-request-id")


class Relay:
    def __init__(self, reasoner: Reasoner, upstream: RemoteChat) -> None:
        self.reasoner = reasoner
        self.upstream = upstream
        # Whether to try again is for the client to decide, once it has seen the error.
        self._client = openai.AsyncOpenAI(max_retries=0, **upstream.server.client_options())

    async def answer(self, request: ChatRequest) -> AsyncGenerator[Json, None]:
        """The chunks of a stream, or else the one whole completion."""
        envelope = Envelope(request)
        body = request.model_dump(exclude_unset=True) | {"model": self.upstream.name}
        thought = ""
        prefilled = request.messages[-1].get("role") == "assistant"  # its reply has begun already
        if (
            request.reasoning
            and not prefilled
            and awaits_reasoning(messages := messages_of(request.messages))
        ):
            rationale = Rationale()
            stream = self.reasoner.stream(Dialogue.of(messages))
            async with aclosing(in_thread(stream)) as rationales:
                async for rationale in rationales:
                    if request.stream and str(rationale) != thought:
                        yield envelope.chunk(reasoning_content=str(rationale).removeprefix(thought))
                    thought = str(rationale)
            body["messages"] = self.upstream.notes.add(messages, rationale)

        gap = "\n\n" if thought else ""  # between our reasoning and the upstream's own
        async with aclosing(self._upstream(body)) as parts:
            async for part in parts:
                for choice in part.get("choices") or ():
                    message = choice.get("delta" if request.stream else "message") or {}
                    if own := message.get("reasoning_content") or message.get("reasoning"):
                        message["reasoning_content"] = gap + own
                        gap = "" if request.stream else gap
                    if thought and not request.stream:
                        message["reasoning_content"] = thought + (gap + own if own else "")
                    # Clients join a stream's strings, and would read "assistantassistant".
                    if envelope.opened and not choice.get("index"):
                        message.pop("role", None)
                yield part | {"id": envelope.id} if envelope.opened else part

    async def _upstream(self, body: Json) -> AsyncGenerator[Json, None]:
        server, path = self.upstream.server, "/chat/completions"
        try:
            if not body.get("stream"):
                yield _checked(await self._client.post(path, body=body, cast_to=object))
                return
            chunks = await self._client.post(
                path, body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
            async with chunks:
                finished = False
                async for chunk in chunks:
                    choices = _checked(chunk).get("choices") or ()
                    finished |= any(choice.get("finish_reason") for choice in choices)
                    yield _checked(chunk)
            if not finished:
                raise ApiError(502, f"The answer from {server.url} broke off before its end.")
        except openai.APIStatusError as error:
            sent = error.response.headers
            headers = {name: sent[name] for name in RELAYED_HEADERS if name in sent}
            text = server.redact(error.response.text)
            payload = json.loads(text) if isinstance(error.body, dict) else text
            raise ApiError(error.status_code, payload, headers) from None
        except (openai.APIConnectionError, httpx2.TransportError) as error:
            raise ApiError(502, server.explain(error)) from None
        except openai.APIError as error:  # sent inside the stream
            payload = json.loads(server.redact(json.dumps({"error": error.body})))
            raise ApiError(502, payload) from None


def _checked(part: object) -> Json:
    if not isinstance(part, dict):
        raise ApiError(502, "The upstream did not answer in JSON; check --base-url.")
    return part
