"""The scheduler and the page tables, on a runtime whose logits betray any wrong cache entry."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doctor.models.decoding import Finish, Generation, Sampling, Scoring, log_softmax
from doctor.models.engine.runtime import PAGE
from doctor.models.engine.scheduler import Engine
from doctor.models.guessing import Phrases
from doctor.models.rules import force
from tests.support import tiny

TEMPLATE = tiny.text_format().template


def logits_after(tokens):
    """Mostly counts upward, which can be guessed, but depends on every earlier token."""
    logits = np.random.default_rng(zlib.crc32(bytes(tokens))).normal(size=8).astype(np.float32)
    logits[(tokens[-1] + 1) % 8] += 2.5
    return logits


class TokenCache:
    def __init__(self, pages=64):
        self.pages = pages
        self.cache = np.full((pages, PAGE), 99)
        self.passes = self.read = 0

    def copy_page(self, source, target):
        self.cache[target] = self.cache[source]

    def forward(self, feeds):
        self.passes += 1
        for feed in feeds:
            self.read += len(feed.tokens)
            for position, token in enumerate(feed.tokens, feed.past):
                self.cache[feed.pages[position // PAGE], position % PAGE] = token
        texts = [self.cache[f.pages].ravel()[: f.past + len(f.tokens)].tolist() for f in feeds]
        return [
            [logits_after(text[: len(text) - back]) for back in reversed(range(feed.wanted))]
            for feed, text in zip(feeds, texts, strict=True)
        ]


def rule(length):
    for index in range(length):
        yield lambda token: token != 5
        if index % 7 == 3:
            yield from force([1, 2, 1])
    return Finish.LENGTH


def generation(prompt, length, temperature=0):
    counting = Phrases([list(range(8)) * 9])
    return Generation(prompt, rule(length), Sampling(temperature, seed=1), counting)


def alone(job):
    while not job.finish:
        job.take(logits_after(job.tokens))
    return job.tokens


prompts = st.builds(
    lambda shared, own: [3, 1, 4, 1, 5] * shared + own,
    st.integers(0, 14),
    st.lists(st.integers(0, 7), min_size=1, max_size=20),
)
specs = st.tuples(prompts, st.integers(1, 60), st.sampled_from([0, 1]))


@given(
    st.lists(st.lists(specs, min_size=1, max_size=6), min_size=1, max_size=3), st.integers(6, 24)
)
def test_sharing_guessing_and_eviction_never_change_the_text(batches, pages):
    engine = Engine(TEMPLATE, None, TokenCache(pages))
    for batch in batches:
        jobs = [generation(*spec) for spec in batch]
        assert len(list(engine.generate(jobs))) == len(jobs)
        assert [job.tokens for job in jobs] == [alone(generation(*spec)) for spec in batch]


@given(prompts, st.lists(st.lists(st.integers(0, 7), max_size=300), max_size=3))
def test_scores_are_those_of_reading_each_text_alone(prompt, texts):
    scores = Engine(TEMPLATE, None, TokenCache()).score((prompt, text) for text in texts)
    for text, found in zip(texts, scores, strict=True):
        expected = [log_softmax(logits_after(prompt + text[:i]))[t] for i, t in enumerate(text)]
        assert found == pytest.approx(expected)


def test_a_shared_history_is_read_once_for_all_its_candidates():
    runtime = TokenCache()
    history = [1, 2, 3] * 100
    list(Engine(TEMPLATE, None, runtime).score((history, [n, 0, 0]) for n in range(8)))
    assert runtime.read <= len(history) + 8 * 3


def test_a_later_turn_reads_only_what_is_new():
    runtime = TokenCache()
    engine = Engine(TEMPLATE, None, runtime)
    history = [1, 2, 3] * 300
    list(engine.generate([generation(history, 30)]))
    before = runtime.read
    list(engine.score([([*history, 7, 7, 7, 7], [0])]))
    assert runtime.read - before == 4


def test_guessing_saves_passes():
    passes = {}
    for guessing in (True, False):
        engine = Engine(TEMPLATE, None, runtime := TokenCache())
        engine.guessing = guessing
        list(engine.generate([generation([0], 100)]))
        passes[guessing] = runtime.passes
    assert passes[False] == 100  # and none for the forced tokens
    assert passes[True] < 70


def test_threads_share_the_engine_and_each_gets_its_own_text():
    engine = Engine(TEMPLATE, None, TokenCache(pages=12))
    jobs = [generation([n % 8] * (n + 1), 40) for n in range(16)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda job: list(engine.stream(job)), jobs, timeout=60))
    assert [j.tokens for j in jobs] == [alone(generation(j.tokens[: j.start], 40)) for j in jobs]


def test_closing_a_stream_stops_its_job():
    engine = Engine(TEMPLATE, None, TokenCache())
    stream = engine.stream(job := generation([0], 500))
    next(stream)
    stream.close()
    length = len(job.tokens)
    list(engine.run([Scoring([1], [2]), generation([1], 20)]))
    assert len(job.tokens) == length


def test_a_failed_pass_leaves_the_engine_usable():
    engine = Engine(TEMPLATE, None, runtime := TokenCache())
    runtime.forward = None
    with pytest.raises(TypeError):
        list(engine.generate([generation([0, 1], 9)]))
    del runtime.forward
    list(engine.generate([job := generation([0, 1], 9)]))
    assert job.tokens == alone(generation([0, 1], 9))
