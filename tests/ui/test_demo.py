import threading
import time
from concurrent.futures import Future
from contextlib import closing

import httpx2
import pytest
from playwright.sync_api import expect

from agent import Agent
from agent.responders import FunctionChat
from doctor import progress
from doctor.dialogue import Dialogue
from doctor.examples import read_examples
from tests.support.browser import Visitor, chromium
from tests.support.fakes import RATIONALE, FakeReasoner
from tests.support.servers import free_port
from ui.demo.page import CSS, build_page
from ui.demo.starters import STARTERS
from ui.pages import launch

MARKUP = "<img src='http://127.0.0.1:9/a'> ![b](http://127.0.0.1:9/b) <b>*bold*</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Demo:
    def __init__(self):
        self.reasoner = FakeReasoner()
        self.agent = Agent(self.reasoner, FunctionChat(self.respond))
        self.loaded = Future()
        self.answers = 0
        self.stopped = threading.Event()

    def respond(self, messages):
        self.answers += 1
        last = messages[-1]["content"]
        yield f"{'Reasoned' if 'peanuts' in str(messages) else 'Plain'} answer {self.answers}."
        if last.startswith(MARKUP):
            yield MARKUP
        try:
            for _ in range(600 if last.startswith("Go on") else 0):
                time.sleep(0.1)
                yield " and on"
        except GeneratorExit:
            self.stopped.set()
            raise


@pytest.fixture
def loading_demo(monkeypatch):
    monkeypatch.setenv("GRADIO_SERVER_NAME", "0.0.0.0")
    demo = Demo()
    with closing(build_page(demo.loaded)) as demo.page:
        demo.url = launch(demo.page, free_port(), CSS)
        yield demo


@pytest.fixture
def demo(loading_demo):
    loading_demo.loaded.set_result(loading_demo.agent)
    return loading_demo


@pytest.fixture
def visitor(browser, loading_demo):
    visitor = Visitor(browser, loading_demo.url)
    yield visitor
    visitor.page.close()


def test_a_conversation_with_retry_edit_and_download(demo, visitor):
    page = visitor.page
    page.get_by_text("System prompt").first.click()
    page.get_by_role("textbox", name="System prompt").fill("Be kind.")
    visitor.say("Satay?")
    visitor.sees("Reasoned answer 1.")
    thought = visitor.chat.get_by_text("Trait: What is Person A allergic to?")
    expect(thought).to_be_visible()
    visitor.chat.get_by_text("Reasoning", exact=True).click()
    expect(thought).to_be_hidden()

    visitor.say("Rice?")
    visitor.sees("answer 2.")
    assert demo.reasoner.dialogues[-1] == Dialogue(
        ("Satay?", "Reasoned answer 1.", "Rice?"), "Be kind."
    )

    visitor.chat.get_by_label("Retry").click()
    visitor.sees("answer 3.")
    expect(visitor.chat).not_to_contain_text("answer 2.")

    visitor.chat.get_by_label("Edit").last.click()
    visitor.chat.locator("textarea").fill("Noodles?")
    visitor.chat.get_by_label("Submit").click()
    visitor.sees("answer 4.")

    with page.expect_download() as download:
        page.get_by_text("Download as examples").click()
    first, second = read_examples([download.value.path()])
    assert first.given_rationale == RATIONALE
    assert (second.context, second.reply) == (
        ("Satay?", "Reasoned answer 1.", "Noodles?"),
        "Reasoned answer 4.",
    )


def test_an_example_the_switch_and_the_side_by_side_view(demo, visitor):
    name, turns = next(iter(STARTERS.items()))
    visitor.page.get_by_text(name).click()
    visitor.sees("Reasoned answer 1.")
    assert demo.reasoner.dialogues == [Dialogue(turns)]

    visitor.page.get_by_label("Reasoning", exact=True).uncheck()
    visitor.say("And now?")
    visitor.sees("Plain answer 2.")

    visitor.page.get_by_label("Side by side").check()
    expect(visitor.plain).to_be_visible()
    visitor.say("Both?")
    visitor.sees("Reasoned answer 4.")
    expect(visitor.plain).to_contain_text("Plain answer 3.")
    expect(visitor.plain).not_to_contain_text("Reasoned answer")


def test_stop_ends_the_work_and_an_empty_message_changes_nothing(demo, visitor):
    visitor.say("Go on")
    expect(visitor.chat).to_contain_text("and on and on")
    visitor.stop.click()
    assert demo.stopped.wait(20)
    visitor.sees("and on")
    visitor.say(" ")
    expect(visitor.page.get_by_text("The message is empty")).to_be_visible()
    visitor.say("Enough")
    visitor.sees("answer 2.")
    assert len(demo.reasoner.dialogues[-1].turns) == 3


def test_visitors_are_kept_apart_and_nothing_leaves_the_machine(demo, visitor, browser):
    other = Visitor(browser, demo.url)
    visitor.say(MARKUP)
    visitor.sees(f"answer 1.{MARKUP}")
    other.say("Hello")
    other.sees("answer 2.")
    assert demo.reasoner.dialogues[-1] == Dialogue(("Hello",))
    expect(other.chat).not_to_contain_text("bold")
    other.page.close()

    assert visitor.outside == []
    assert not demo.page.analytics_enabled
    assert demo.page.server_name == "127.0.0.1"
    assert httpx2.get(demo.url, headers={"host": "attacker.test"}).status_code == 400


def test_the_page_shows_the_download_and_keeps_an_early_message(loading_demo, visitor):
    with progress.task("Downloading a model", 3_400_000_000, in_bytes=True) as task:
        task.update(1_200_000_000)
        expect(visitor.status).to_have_value("Downloading a model: 1.2 GB of 3.4 GB…")
        visitor.say("Early")
        expect(visitor.stop).to_be_visible()
    loading_demo.loaded.set_result(loading_demo.agent)
    visitor.sees("answer 1.")
    expect(visitor.status).to_have_value(loading_demo.agent.description)
