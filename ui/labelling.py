"""`donut atomic label`: a page on which a person rates triples by keyboard."""

import html
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from doctor.triples import Names, Triple
from donut.atomic import labels
from donut.atomic.labels import Label, Rating
from ui.pages import QUIET, shown_as_error

CSS = """
.gradio-container { width: 100%; max-width: 900px !important; margin: 0 auto; }
#triple p { font-size: 1.5em; overflow-wrap: anywhere; } #triple { min-height: 9em; }
"""
# A key that is held down rates once.
KEYS = """() => document.addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    document.getElementById("key-" + event.key)?.click();
})"""


def build_page(run: Path, triples: Sequence[Triple], name: str) -> Any:
    rated = {triple for triple, fields in labels.read(run).items() if "valid" in fields}
    with gr.Blocks(title="Rate triples", analytics_enabled=False) as page:
        gr.Markdown("**How often does the inference hold?** Press 1 to 5, or Backspace to go back.")
        card = gr.HTML(elem_id="triple")
        # In the browser and not on the server, so that a rating is for the triple that was shown.
        shown = gr.Number(visible="hidden", precision=0)
        with gr.Row():
            buttons = {
                rating: gr.Button(f"{key} · {rating}", elem_id=f"key-{key}", min_width=130)
                for key, rating in enumerate(Rating, 1)
            }
        back = gr.Button("Back", elem_id="key-Backspace", size="sm")

        def show(index: int) -> tuple[str, int]:
            count = f"<small>{len(rated.intersection(triples)):,} of {len(triples):,} rated</small>"
            if index == len(triples):
                return f"{count}<p>All are rated and saved. You can close this page.</p>", index
            named = map(Names(triples[index].head).put_in, triples[index].sentences)
            event, inference = map(html.escape, named)
            return f"{count}<p>{event}</p><p><b>{inference}</b></p>", index

        def show_next() -> tuple[str, int]:
            return show(next((n for n, t in enumerate(triples) if t not in rated), len(triples)))

        def rate(rating: Rating, index: int | None) -> tuple[str, int]:
            if index is not None and 0 <= index < len(triples):
                label = Label(**vars(triples[index]), rating=rating, labeller="person", name=name)
                with shown_as_error():
                    labels.add(run, [label])
                rated.add(triples[index])
            return show_next()

        for rating, button in buttons.items():
            button.click(partial(rate, rating), shown, [card, shown], **QUIET)
        back.click(lambda index: show(max((index or 0) - 1, 0)), shown, [card, shown], **QUIET)
        page.load(show_next, None, [card, shown], **QUIET)
        page.load(None, js=KEYS)
    return page
