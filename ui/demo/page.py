"""The demo's layout, and the wiring of its controls to a visitor's chat."""

import html
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import gradio as gr

from agent import Agent, Sampling
from agent.transcript import retries, to_examples
from doctor import progress
from doctor.errors import DoctorError
from doctor.models.decoding import DEFAULT_SAMPLING
from ui.demo.starters import STARTERS
from ui.demo.visit import Visit
from ui.pages import QUIET

ANSWERS_AT_ONCE = 16
SECONDS_BETWEEN_DRAWINGS = 0.12  # the browser draws on the same cores that run the model
HEADING = (
    "**DOCTOR** works out what you imply before it replies. In its reasoning, you are Person A."
)
CSS = """
.gradio-container { width: 100%; max-width: 1100px !important; margin: 0 auto; }
.message .prose, .message span { white-space: pre-wrap; }
#chat .example { border: 1px solid var(--border-color-accent); }
#status textarea { font-size: var(--text-sm); opacity: 0.7; background: none; box-shadow: none; }
"""
# The file is made in the browser, so no copy of a chat lies on the server for others to fetch.
SAVE_FILE = """(text) => {
    if (!text) return;
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text], {type: "application/jsonl"}));
    link.download = "chat.jsonl";
    link.click();
}"""

Update = dict[Any, Any]


def build_page(agent: "Future[Agent]", system_prompt: str = "", seed: int | None = None) -> Any:
    with gr.Blocks(title="DOCTOR", analytics_enabled=False) as page:
        visitor = gr.State(Visit())
        gr.Markdown(HEADING)
        with gr.Row():
            examples = [{"text": name} for name in STARTERS]
            chat = _pane("Chat", "chat", editable="user", examples=examples)
            plain = _pane("Without reasoning", "plain", visible=False)
        box = gr.Textbox(
            label="Message",
            show_label=False,
            placeholder="Say something that leaves a little unsaid…",
            submit_btn=True,
            autofocus=True,
            elem_id="message",
        )
        with gr.Row(equal_height=True):
            reasoning = gr.Checkbox(True, label="Reasoning", container=False)
            compare = gr.Checkbox(False, label="Side by side", container=False)
            download = gr.Button("Download as examples", size="sm")
        with gr.Accordion("System prompt", open=False):
            system = gr.Textbox(system_prompt, label="System prompt", show_label=False, lines=2)
        status = gr.Textbox(
            container=False, interactive=False, lines=1, max_lines=2, elem_id="status"
        )
        timer = gr.Timer(0.5)
        saved = gr.Textbox(visible="hidden")

        def buttons(busy: bool, **changes: Any) -> Any:
            return gr.update(submit_btn=not busy, stop_btn=busy, **changes)

        def drawn(visit: Visit) -> Update:
            return {chat: visit.chat(), plain: visit.plain_chat()}

        def ask(
            form: Update, number: int, message: str, sampling: Sampling = DEFAULT_SAMPLING
        ) -> Iterator[Update]:
            visit = form[visitor]
            sides = (True, False) if form[compare] else (form[reasoning],)
            typed = message == form[box]
            yield {box: buttons(True, **({"value": ""} if typed else {}))}
            due = 0.0
            try:
                for _ in visit.ask(agent.result(), number, message, form[system], sides, sampling):
                    if time.monotonic() >= due:
                        yield drawn(visit)
                        due = time.monotonic() + SECONDS_BETWEEN_DRAWINGS
            except Exception as error:
                yield drawn(visit) | {box: buttons(False, **({"value": message} if typed else {}))}
                if not isinstance(error, DoctorError):
                    raise
                raise gr.Error(html.escape(str(error)), print_exception=False) from None
            yield drawn(visit) | {box: buttons(False)}

        def send(form: Update) -> Iterator[Update]:
            yield from ask(form, len(form[visitor].exchanges), form[box])

        def start_example(form: Update, event: gr.SelectData) -> Iterator[Update]:
            turns = list(STARTERS.values())[event.index]
            form[visitor].start(turns)
            yield from ask(form, len(turns) // 2, turns[-1])

        tries = retries(seed)

        def retry(form: Update) -> Iterator[Update]:
            if exchanges := form[visitor].exchanges:
                yield from ask(form, len(exchanges) - 1, exchanges[-1].message, next(tries))

        def edit(form: Update, event: gr.EditData) -> Iterator[Update]:
            yield from ask(form, form[visitor].number_at(event.index), html.unescape(event.value))

        def stop(visit: Visit) -> None:
            visit.action += 1

        def clear(visit: Visit) -> Update:
            visit.start()
            return drawn(visit) | {box: buttons(False)}

        def examples_file(visit: Visit, system_prompt: str) -> str:
            if not (lines := to_examples(visit.exchanges, system_prompt)):
                gr.Info("There is no finished reply to download yet.")
            return lines

        def show_status() -> tuple[str, Any]:
            if not agent.done():
                return f"{progress.current() or 'Starting'}…", gr.skip()
            return agent.result().description, gr.Timer(active=False)

        def show_sides(both: bool) -> tuple[Any, ...]:
            label = "With reasoning" if both else "Chat"
            return gr.update(label=label), gr.update(visible=both), gr.update(interactive=not both)

        form: set[Any] = {visitor, box, system, reasoning, compare}
        for trigger, action in (
            (box.submit, send),
            (chat.example_select, start_example),
            (chat.retry, retry),
            (chat.edit, edit),
        ):
            trigger(action, form, [chat, plain, box], **QUIET)
        box.stop(stop, visitor, queue=False, **QUIET)
        gr.on([chat.clear, plain.clear], clear, visitor, [chat, plain, box], **QUIET)
        compare.change(show_sides, compare, [chat, plain, reasoning], **QUIET)
        download.click(examples_file, [visitor, system], saved, **QUIET).then(
            None, saved, js=SAVE_FILE
        )
        gr.on([page.load, timer.tick], show_status, None, [status, timer], **QUIET)
    return page.queue(default_concurrency_limit=ANSWERS_AT_ONCE)


def _pane(label: str, name: str, **options: Any) -> Any:
    """Markdown is off: in a reply, an image's address would send the chat to another site."""
    return gr.Chatbot(
        label=label, elem_id=name, height="62vh", render_markdown=False, buttons=[], **options
    )
