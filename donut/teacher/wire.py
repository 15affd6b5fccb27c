"""The body of a chat completion's request and of its response, sent at once or in a batch."""

from statistics import fmean
from typing import Any

from doctor.dialect import Dialect
from doctor.remote import Server
from donut.teacher.base import Answer, Order
from donut.teacher.budget import Budget, Usage

TOKENS_A_MESSAGE = 16
# Local servers get stand-ins such as `test`, which must not be struck out of an answer.
SHORTEST_REAL_KEY = 16
_RATE_LIMITS = ("rate_limit_exceeded", "RESOURCE_EXHAUSTED")
_OUT_OF_CREDIT = ("insufficient_quota", "exceeded your current quota", "billing", "credit balance")


class Wire:
    def __init__(self, name: str, server: Server, budget: Budget) -> None:
        self.name, self.server, self._budget = name, server, budget
        self.dialect = Dialect(name)

    def body(self, order: Order) -> tuple[dict[str, Any], range, Usage]:
        """A request for the next missing samples, their numbers, and the most that it can use."""
        missing = order.missing
        in_a_row = sum(number == missing[0] + index for index, number in enumerate(missing))
        sampling = order.sampling(missing[0])
        settings = self.dialect.settings(sampling, in_a_row)
        messages = order.request.prompt.messages()
        # No token is shorter than a byte, and the demonstrations' English has four to a token.
        *fixed, last = (len(message["content"].encode()) for message in messages)
        tokens = sum(fixed) // 2 + last + TOKENS_A_MESSAGE * len(messages)
        count = settings.get("n", 1)
        return (
            {"model": self.name, "messages": messages, **settings},
            range(missing[0], missing[0] + count),
            self._budget.at_worst(tokens, count * (sampling.max_tokens or 0)),
        )

    def read(self, body: Any, numbers: range) -> tuple[dict[int, Answer], Usage | None]:
        """The answers by number, which may be fewer than were asked for, and the usage if given."""
        try:
            choices = sorted(body.get("choices") or (), key=lambda choice: choice.get("index") or 0)
            answers = dict(zip(numbers, map(self._answer, choices), strict=False))
        except (AttributeError, KeyError, TypeError):
            answers = {}
        try:
            used = body["usage"]
            details = used.get("prompt_tokens_details") or {}
            cache = (details.get(kind) or 0 for kind in ("cached_tokens", "cache_write_tokens"))
            # Some servers bill thinking as output, yet count it only in the total.
            rest = (used.get("total_tokens") or 0) - used["prompt_tokens"]
            usage = Usage(1, used["prompt_tokens"], max(used["completion_tokens"], rest), *cache)
            return answers, self._budget.priced(usage)
        except (AttributeError, KeyError, TypeError):
            return answers, None

    def _answer(self, choice: dict[str, Any]) -> Answer:
        message = choice["message"]
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content)
        reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
        finish = "refusal" if message.get("refusal") else choice.get("finish_reason") or "stop"
        secret = len(self.server.key) >= SHORTEST_REAL_KEY
        # A token limit can cut a character in two, and half of one cannot be stored.
        text, reasoning = (
            (self.server.redact(part) if secret else part).encode(errors="replace").decode()
            for part in (content, reasoning)
        )
        tokens = (choice.get("logprobs") or {}).get("content")
        likelihood = fmean(token.get("logprob") or 0 for token in tokens) if tokens else None
        return Answer(text, str(finish), reasoning, likelihood)


def is_fatal(status: int, complaint: str) -> bool:
    """A bad key, an unknown model, an empty account or too small a one, which no retry mends."""
    if status == 429 and any(code in complaint for code in _RATE_LIMITS):
        return "Request too large" in complaint  # their advice mentions billing too
    out_of_credit = any(phrase in complaint.lower() for phrase in _OUT_OF_CREDIT)
    return status in (401, 402, 403, 404) or (status in (400, 429) and out_of_credit)
