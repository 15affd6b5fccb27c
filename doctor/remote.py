"""The OpenAI-compatible client."""

import os
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from doctor import progress
from doctor.chat import Chat, Turn
from doctor.errors import DoctorError
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Finish, Sampling
from doctor.notes import DEFAULT_NOTES, Notes

RETRIES = 5
REQUESTS_AT_ONCE = 8
# What to send when a server rejects a setting: another name for it, or nothing.
SUBSTITUTES = {"max_tokens": "max_completion_tokens", "temperature": "", "top_p": "", "seed": ""}


@dataclass(frozen=True)
class Server:
    """A base URL, and the environment variable whose key goes to it and nowhere else."""

    url: str
    key_variable: str = "OPENAI_API_KEY"
    key: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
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
            omitted = ("OpenAI-Organization", "OpenAI-Project")
            options["default_headers"] = dict.fromkeys(omitted, openai.omit)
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
        self._rejected: set[str] = set()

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
                    if text := without_thinking(content):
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
            settings: dict[str, Any] = {
                SUBSTITUTES[name] if name in self._rejected else name: value
                for name, value in vars(sampling).items()
                if value is not None
                and name != "stop"  # some servers reject it; callers cut the text
            }
            settings.pop("", None)
            try:
                return self._client.chat.completions.create(
                    model=self.name, messages=messages, stream=True, **settings
                )
            except openai.BadRequestError as error:
                unsupported = re.search("unsupported|not support|unknown", str(error), re.I)
                named = [n for n in settings if n in SUBSTITUTES and n in str(error)]
                if not (unsupported and named):
                    raise
                if (name := named[0]) not in self._rejected:
                    self._rejected.add(name)
                    instead = (
                        f"sending {SUBSTITUTES[name]}" if SUBSTITUTES[name] else "leaving it out"
                    )
                    progress.say(f"{self.name} rejects {name}; {instead}.")


def without_thinking(content: str) -> str:
    """The answer after any `<think>` block. Nothing, while the block or its tag is unfinished."""
    text = content.lstrip()
    if text.startswith("<think>") or "<think>".startswith(text):
        text = text.partition("</think>")[2]
    return text.strip()
