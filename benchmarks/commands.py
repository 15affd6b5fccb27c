"""The commands, timed from outside as a user meets them: `reason`, `chat`, `serve` and `eval`."""

import json
import os
import tempfile
import time
from collections.abc import Sequence
from statistics import mean, median
from unittest.mock import patch

import openai

from benchmarks.measure import peak_memory, seconds, show
from doctor.dialogue import Dialogue
from doctor.examples import Example
from tests.support import cli
from tests.support.browser import Visitor, chromium
from tests.support.servers import Upstream, serving

PROXY_REQUESTS = 200


def timed(*arguments: object, examples: Sequence[Example] = ()) -> float:
    lines = "".join(example.line() + "\n" for example in examples)
    return seconds(lambda: cli.run(*arguments, input=lines).check_returncode())


def conversion(example: Example) -> None:
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, DOCTOR_CACHE=empty):
        with peak_memory("first conversion, peak memory"):
            show(
                "first conversion, then one example", timed("reason", "-", examples=[example]), "s"
            )


def evaluation(examples: Sequence[Example]) -> None:
    with tempfile.TemporaryDirectory() as out:
        for run in ("first", "repeated"):
            taken = timed("eval", "-", "--out", out, examples=examples)
            show(f"doctor eval, 3 sources, {run} run", taken, "s", f"n={len(examples)}")


def demo(chat: Dialogue) -> None:
    """Headless Chromium shares the cores with the model, as a user's browser would."""
    with chromium() as browser, peak_memory("doctor chat, peak memory over 20 turns"):
        start = time.perf_counter()
        with cli.running("chat") as url:
            visitor = Visitor(browser, url)
            visitor.waits_until_ready()
            show("doctor chat, warm start", time.perf_counter() - start, "s")
            times = [seconds(visitor.exchanges, message) for message in chat.turns[::2]]
    show("turn, demo, turns 1 to 5", mean(times[:5]), "s")
    show("turn, demo, turns 16 to 20", mean(times[-5:]), "s")


def server(sizes: dict[str, Sequence[Dialogue]]) -> None:
    def ask(client: openai.OpenAI, dialogue: Dialogue, model: str, stream: bool) -> None:
        body = json.loads(json.dumps({"model": model, "messages": dialogue.messages()}))
        answer = client.chat.completions.create(**body, stream=stream)
        list(answer)

    with cli.running("serve") as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
        for size, dialogues in sizes.items():
            taken = mean(seconds(ask, client, dialogue, "doctor", True) for dialogue in dialogues)
            show(f"turn, {size}, doctor serve, nothing cached", taken, "s", f"n={len(dialogues)}")

    with serving(Upstream().app) as upstream:
        with cli.running("serve", "--responder", "m", "--base-url", f"{upstream}/v1") as proxy:
            clients = [openai.OpenAI(base_url=f"{u}/v1", api_key="none") for u in (proxy, upstream)]
            for size, (dialogue, *_) in sizes.items():
                for stream in (False, True):
                    through, direct = (
                        median(
                            seconds(ask, c, dialogue, "doctor-plain", stream)
                            for _ in range(PROXY_REQUESTS)
                        )
                        for c in clients
                    )
                    name = f"proxy adds, {size}, {'streamed' if stream else 'whole'}"
                    show(name, 1000 * (through - direct), "ms", f"median, n={PROXY_REQUESTS}")
