"""`doctor chat`: the Gradio demo."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

from agent import Agent
from doctor import progress
from ui.demo.page import CSS, build_page
from ui.pages import launch


def serve_demo(load_agent: Callable[[], Agent], port: int, system: str, seed: int | None) -> None:
    """The page is up while the models load, so that it can show the first download."""
    agent: Future[Agent] = Future()
    with closing(build_page(agent, system, seed)) as page:
        progress.say(f"Chat at {launch(page, port, CSS)}")
        try:
            agent.set_result(load_agent())
        finally:
            agent.cancel()  # if loading failed, this frees the visitors who are waiting for it
        page.block_thread()
