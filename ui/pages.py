"""Serving a Gradio page."""

import html
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from doctor import progress
from doctor.errors import DoctorError

# For events: no spinner over the page, and no public API behind it.
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


def launch(page: Any, port: int, css: str) -> str:
    """Serve the page to this machine alone, whatever Gradio's environment variables say."""
    # Without the host check, a web page could reach ours by pointing its own name here.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    _, url, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        ssr_mode=False,
        quiet=True,
        prevent_thread_lock=True,
        enable_monitoring=False,
        run_history=False,
        footer_links=[],
        app_kwargs={"middleware": [hosts]},
        # Gradio's own fonts would come from Google.
        theme=gr.themes.Soft(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css=css,
    )
    return str(url)


def serve(page: Any, port: int, css: str) -> None:
    """Until the user interrupts."""
    with closing(page):
        progress.say(f"Open {launch(page, port, css)}")
        page.block_thread()


@contextmanager
def shown_as_error() -> Iterator[None]:
    try:
        yield
    except DoctorError as error:
        raise gr.Error(html.escape(str(error)), print_exception=False) from None
