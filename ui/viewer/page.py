"""The viewer's layout. Its sliders change what is shown, and never the run."""

import html
from typing import Any

import gradio as gr

from donut.run.browsing import View
from ui.pages import QUIET, shown_as_error
from ui.viewer import drawing


def build_page(view: View) -> Any:
    with gr.Blocks(title="DONUT", analytics_enabled=False) as page:
        gr.HTML(f"<h2>{html.escape(view.run.resolve().name)}</h2>", padding=False)
        sliders, histograms = [], {}
        with gr.Row():
            with gr.Column(scale=3, min_width=340):
                funnel = gr.HTML(elem_id="funnel", padding=False)
            for dial in view.dials:
                with gr.Column(scale=2, min_width=200):
                    if dial.values:
                        histograms[dial] = gr.HTML(padding=False)
                    sliders.append(
                        gr.Slider(
                            0,
                            dial.most,
                            dial.value,
                            step=dial.step,
                            label=dial.label,
                            elem_id=dial.option,
                        )
                    )
        command = gr.Textbox(
            label="To keep this choice", interactive=False, elem_id="command", buttons=["copy"]
        )
        with gr.Row(equal_height=True):
            back, forward = gr.Button("Previous"), gr.Button("Next")
            number = gr.Number(1, label=f"Number, of {len(view):,}", precision=0, elem_id="number")
            search = gr.Textbox(label="Find the next that says", elem_id="search", scale=2)
        with gr.Row():
            subject, entries = gr.HTML(elem_id="subject"), gr.HTML(elem_id="entries")

        def chosen(form: dict[Any, Any]) -> dict[str, float]:
            return {d.option: form[s] or 0 for d, s in zip(view.dials, sliders, strict=True)}

        def show(form: dict[Any, Any], step: int = 0) -> dict[Any, Any]:
            index = (int(form[number] or 1) - 1 + step) % len(view)
            with shown_as_error():
                group = view.group(index, chosen(form))
            drawn = {subject: drawing.subject(group), entries: drawing.entries(group)}
            return drawn | {number: index + 1}

        def find(form: dict[Any, Any]) -> dict[Any, Any]:
            with shown_as_error():
                index = view.find(form[search], int(form[number] or 1) - 1)
            if index is None:
                gr.Info("Nothing in this run says that.")
            return show(form if index is None else form | {number: index + 1})

        def redraw(form: dict[Any, Any]) -> dict[Any, Any]:
            cuts = chosen(form)
            drawn: dict[Any, Any] = {
                place: drawing.histogram(dial.label, dial.values, dial.most, cuts[dial.option])
                for dial, place in histograms.items()
            }
            drawn |= {funnel: drawing.funnel(view.funnel(cuts)), command: view.command(cuts)}
            return drawn | show(form)

        form: set[Any] = {number, search, *sliders}
        shown = [number, subject, entries]
        changes = [page.load, *(slider.change for slider in sliders)]
        everything = [funnel, command, *histograms.values(), *shown]
        gr.on(changes, redraw, form, everything, trigger_mode="always_last", **QUIET)
        back.click(lambda form: show(form, -1), form, shown, **QUIET)
        forward.click(lambda form: show(form, 1), form, shown, **QUIET)
        number.submit(show, form, shown, **QUIET)
        search.submit(find, form, shown, **QUIET)
    return page
