"""The OpenAI-compatible client."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from doctor.chat import Chat, Turn
from doctor.dialect import Dialect, without_thinking
from doctor.errors import DoctorError
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Finish, Sampling
from doctor.notes import DEFAULT_NOTES, Notes

RETRIES = 5
REQUESTS_AT_ONCE = 8


@dataclass(frozen=True)
class Server:
    """A base URL, and the environment variable whose key goes to it and nowhere else."""

    url: str
    key_variable: str = "OPENAI_API_KEY"
    key: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            _ = parts.port
        except ValueError:
            raise DoctorError("The server's URL has a bad address or port.") from None
        if parts.username or parts.password or parts.query:
            raise DoctorError(
                f"A server's URL takes no password or query; put its key in {self.key_variable}."
            )
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise DoctorError(
                f"{self.url} is not a server's URL, such as http://localhost:8080/v1."
            )
        key = os.environ.get(self.key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise DoctorError(f"{self.key_variable} holds characters that no key has.")
        object.__setattr__(self, "key", key)

    def client_options(self) -> dict[str, Any]:
        """For `openai.OpenAI`, which would otherwise send OpenAI's credentials to any server."""
        options: dict[str, Any] = {"base_url": self.url, "api_key": self.key or "none"}
        if self.key_variable != "OPENAI_API_KEY":
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            omitted = ["OpenAI-Organization", "OpenAI-Project"]
            omitted += [line.partition(":")[0].strip() for line in custom if ":" in line]
            own = f"Bearer {options['api_key']}"
            options["default_headers"] = {
                name: own if name.lower() == "authorization" else openai.omit for name in omitted
            }
        return options

    def redact(self, text: str) -> str:
        """Servers quote a bad key back in their errors."""
        return text.replace(self.key, "[key]") if self.key else text

    def explain(self, error: Exception) -> str:
        if not isinstance(error, openai.APIError) or isinstance(error, openai.APIConnectionError):
            return f"Cannot reach {self.url}, or it stopped answering; check that it is running."
        detail = error.body.get("message") if isinstance(error.body, dict) else error.body
        detail = " ".join(self.redact(str(detail or error.message)).split())[:300].rstrip(".")
        status = getattr(error, "status_code", "with an error")
        advice = f"; check {self.key_variable}" if status in (401, 403) else ""
        return f"{self.url} answered {status}: {detail}{advice}."


class ServerError(DoctorError):
    """A server failed, or gave an answer that cannot be used."""


class RemoteChat(Chat):
    def __init__(self, name: str, server: Server, notes: Notes = DEFAULT_NOTES) -> None:
        super().__init__(name, f"{server.url} {name}", notes)
        self.server = server
        self._client = openai.OpenAI(max_retries=RETRIES, **server.client_options())
        self._dialect = Dialect(name)

    def stream(
        self, turn: Turn, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Completion, None, None]:
        content, thought, reason = "", False, None
        try:
            with self._open(self.messages(turn), sampling) as chunks:
                for choice in (choice for chunk in chunks for choice in chunk.choices or ()):
                    delta = choice.delta.to_dict() if choice.delta else {}
                    thought |= bool(delta.get("reasoning_content") or delta.get("reasoning"))
                    content += delta.get("content") or delta.get("refusal") or ""
                    reason = choice.finish_reason or reason
                    text = without_thinking(content)
                    if not "<think>".startswith(text):  # the tag may come in pieces
                        yield Completion(text)
        except (openai.APIError, httpx2.TransportError) as error:
            raise ServerError(self.server.explain(error)) from None
        if reason is None:
            raise ServerError(f"The answer from {self.server.url} broke off before its end.")
        if not (text := without_thinking(content)):
            thinking = reason == "length" and (thought or content.strip())
            cause = (
                "it spent all its tokens on thinking" if thinking else f"it ended with `{reason}`"
            )
            raise ServerError(f"{self.name} wrote no answer: {cause}.")
        yield Completion(text, Finish.LENGTH if reason == "length" else Finish.STOP)

    def complete(
        self, turns: Iterable[Turn], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Completion]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            pending: deque[Future[Completion]] = deque()
            for turn in turns:
                pending.append(pool.submit(self.reply, turn, sampling))
                if len(pending) == REQUESTS_AT_ONCE:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _open(self, messages: Any, sampling: Sampling) -> Any:
        while True:
            settings = self._dialect.settings(sampling)
            try:
                return self._client.chat.completions.create(
                    model=self.name, messages=messages, stream=True, **settings
                )
            except openai.BadRequestError as error:
                if not self._dialect.adapt(error.response.text, settings):
                    raise
