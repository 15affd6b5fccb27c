"""What a run has spent, and the hard caps on it.

A request is booked at the most that it can cost before it is sent, and corrected when it is
answered. So the caps count requests in flight, and hold through kills and restarts.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace

from doctor.cache import Cache
from doctor.errors import DoctorError
from donut.teacher import TeacherSettings

KEY = "spent"


class StopError(DoctorError):
    """The teacher is asked for nothing more. What it has answered is still used."""


@dataclass(frozen=True)
class Usage:
    """Tokens read from and written to a server's prompt cache are among the input tokens.

    `unpriced` tokens were bought when no prices were given, and are not in `cost` yet.
    """

    requests: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    cache_writes: int = 0
    cost: float = 0.0
    unpriced_input: int = 0
    unpriced_output: int = 0

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(**{k: own + times * getattr(other, k) for k, own in vars(self).items()})

    def __str__(self) -> str:
        cached = f" ({self.cached:,} cached)" if self.cached else ""
        cost = f", {money(self.cost)}" if self.cost > 1e-9 else ""
        tokens = f"{self.input:,} input{cached} and {self.output:,} output tokens"
        return f"{self.requests:,} requests, {tokens}{cost}"


class Budget:
    def __init__(self, cache: Cache, settings: TeacherSettings) -> None:
        prices = (settings.input_price, settings.output_price)
        self.has_prices = None not in prices
        if not self.has_prices and (settings.max_cost, *prices) != (None, None, None):
            raise DoctorError("A cost needs both --input-price and --output-price.")
        self._cache, self._settings = cache, settings
        self.spent = Usage(**cache.get(KEY, {}))
        if self.has_prices:
            owed = self.priced(Usage(0, self.spent.unpriced_input, self.spent.unpriced_output))
            cost = self.spent.cost + owed.cost
            self.spent = replace(self.spent, cost=cost, unpriced_input=0, unpriced_output=0)
        self._in_flight = 0
        self._changed = threading.Condition()

    def priced(self, usage: Usage) -> Usage:
        if not self.has_prices:
            return replace(usage, unpriced_input=usage.input, unpriced_output=usage.output)
        prices = self._settings
        plain = prices.input_price or 0.0
        cost = usage.input * plain + usage.output * (prices.output_price or 0.0)
        for tokens, price in (
            (usage.cached, prices.cached_price),
            (usage.cache_writes, prices.cache_write_price),
        ):
            cost += 0.0 if price is None else tokens * (price - plain)
        return replace(usage, cost=cost / 1e6)

    def at_worst(self, input_tokens: int, output_tokens: int) -> Usage:
        usage = self.priced(Usage(1, input_tokens, output_tokens))
        uncached = self.priced(replace(usage, cache_writes=input_tokens))
        return replace(usage, cost=max(usage.cost, uncached.cost))

    def refusal(self, usage: Usage) -> str | None:
        """Why `usage` on top of what is booked would break a cap, if it would."""
        caps, total = self._settings, self.spent.plus(usage)
        if caps.max_requests is not None and total.requests > caps.max_requests:
            return f"Stopped at --max-requests {caps.max_requests:,}; raise it to go on."
        if caps.max_cost is not None and total.cost > caps.max_cost:
            return (
                f"Stopped at --max-cost {caps.max_cost:g}: {money(self.spent.cost)} is spent, and "
                f"the next request could cost {money(usage.cost)}; raise it to go on."
            )
        return None

    def requests_left(self) -> int | None:
        cap = self._settings.max_requests
        return None if cap is None else max(cap - self.spent.requests, 0)

    def book(self, usage: Usage) -> None:
        """If it does not fit, wait for requests in flight, which mostly cost less than booked."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._in_flight and self.refusal(usage)))
            if refusal := self.refusal(usage):
                raise StopError(refusal)
            self.record(usage, {})
            self._in_flight += 1

    def settle(self, booked: Usage, real: Usage, answers: Mapping[str, object]) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()
            self.record(real.plus(booked, -1), answers)

    def record(self, change: Usage, entries: Mapping[str, object]) -> None:
        """Store a change in spending together with what it bought."""
        with self._changed:
            spent = self.spent.plus(change)
            self._cache.put({KEY: spent, **entries})
            self.spent = spent


def money(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${max(amount, 0):.4f}"
