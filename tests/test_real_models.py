"""Runs of the shipped reasoner and of small pretrained models, the docs' examples among them."""

import re
import shlex
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from playwright.sync_api import expect

from agent import Agent
from agent.responders import load_responder
from doctor import Doctor, shipped
from doctor.chat import Turn
from doctor.examples import read_examples
from doctor.models.decoding import Finish, Sampling
from tests.support import cli
from tests.support.browser import Visitor, chromium
from ui.demo.starters import STARTERS

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[1]
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBES = read_examples([ROOT / "benchmarks/probes.jsonl"], 6)


def docs_example(heading, language="python"):
    section = (ROOT / "docs/plugging-in.md").read_text("utf-8").partition(f"## {heading}\n")[2]
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture(scope="module")
def agent():
    return Agent.load()


@pytest.fixture(scope="module")
def batch(agent):
    return list(agent.reply_batch([*(probe.dialogue for probe in PROBES), ["ok bye for now!"]]))


@pytest.fixture
def loaded_once(agent, monkeypatch):
    monkeypatch.setattr(Doctor, "load", lambda: Doctor(agent.reasoner))


def test_a_conversation_in_the_demo():
    with chromium() as browser, cli.running("chat") as url:
        visitor = Visitor(browser, url)
        visitor.waits_until_ready()
        visitor.page.get_by_text(next(iter(STARTERS))).click()
        expect(visitor.chat).to_contain_text("→", timeout=120_000)
        visitor.stop.wait_for(state="detached", timeout=120_000)
        visitor.exchanges("Good point. What should I do instead?")
        with visitor.page.expect_download() as download:
            visitor.page.get_by_text("Download as examples").click()
        *_, boots, advice = read_examples([download.value.path()])
    assert re.search("boots|blister", str(boots.given_rationale))
    assert advice.context[-2:] == (boots.reply, "Good point. What should I do instead?")
    assert visitor.outside == []


def test_the_shipped_model_reasons_where_there_is_something_to_notice(batch):
    *replies, farewell = batch
    assert all(len(r.rationale) == 3 and r.finish == Finish.STOP for r in replies)
    assert not any("Person" in reply.text for reply in replies)
    assert not farewell.rationale
    assert (shipped.REASONER / "adapter_model.safetensors").stat().st_size < 40_000_000


def test_the_docs_transformers_example(loaded_once):
    exec(docs_example("With transformers"), names := {})
    *prompt, reply = names["chat"][0]["generated_text"]
    assert "private notes" in str(prompt)
    assert "private notes" not in str(names["messages"])
    assert reply["content"]


def test_the_docs_openai_example(loaded_once, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    exec(docs_example("With the openai client"), {})
    assert "private notes" in str(upstream.bodies[0]["messages"])


def test_the_docs_agent_example(agent, monkeypatch, capsys):
    monkeypatch.setattr(Agent, "load", lambda: agent)
    exec(docs_example("With the agent"), names := {})
    assert names["reply"].rationale
    assert names["event"].text in capsys.readouterr().out


def test_the_docs_proxy_example(upstream):
    command = docs_example("By changing one URL", "sh").replace(
        "http://localhost:8080/v1", upstream.url
    )
    with cli.running(*shlex.split(command)[1:]) as url:
        exec(docs_example("By changing one URL").replace("http://127.0.0.1:8000", url), names := {})
    assert names["message"].reasoning_content
    assert "private notes" in str(upstream.bodies[0]["messages"])


def test_both_back_ends_score_a_pretrained_model_alike():
    replies = [(Turn(probe.dialogue), probe.reply) for probe in PROBES]
    fast, plain = (
        list(load_responder(SMALL, engine=e).score(replies)) for e in ("openvino", "transformers")
    )
    assert np.abs(np.subtract(fast, plain)).mean() < 0.1


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "google/flan-t5-small"])
def test_pretrained_plain_and_encoder_decoder_models_respond(agent, name):
    responder = load_responder(name, engine="transformers")
    reply = Agent(agent.reasoner, responder).reply(
        PROBES[0].dialogue, sampling=Sampling(max_tokens=24)
    )
    assert re.search(r"\w", reply.text)
    assert "\n" not in reply.text
    sense, nonsense = responder.score(
        (Turn(["How are you?"]), t) for t in ("I am fine.", "fine am. I")
    )
    assert sense > nonsense


def test_on_the_engine_company_cache_and_guesses_never_change_a_reply(agent, batch):
    engine = agent.reasoner.model
    if not engine.guessing:
        pytest.skip("a GPU is in use, not the engine")
    engine.forget()
    with patch.object(engine, "guessing", False):
        assert [agent.reply(probe.dialogue) for probe in PROBES[:3]] == batch[:3]


def test_the_shipped_student_as_the_docs_use_it(capsys):
    code = re.search(
        "```python\n(.*?)```", (ROOT / "docs/triples.md").read_text("utf-8"), re.DOTALL
    )
    exec(code[1], {})
    assert re.match(r"to \w+", capsys.readouterr().out)
    for folder, megabytes in ((shipped.STUDENT, 20), (shipped.CRITIC, 30)):
        assert (folder / "adapter_model.safetensors").stat().st_size < megabytes * 1e6
