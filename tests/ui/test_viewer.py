import json
import re
from contextlib import closing

from playwright.sync_api import expect

from donut.run.browsing import RationaleView
from tests.support.browser import Visitor, chromium
from tests.support.fakes import fake_scorers
from tests.support.servers import free_port
from tests.support.teacher import rationale
from ui.pages import launch
from ui.viewer.drawing import CSS
from ui.viewer.page import build_page

MARKUP = "<img src='http://127.0.0.1:9/x.png'><b>bold</b>"


def test_the_viewer_in_a_browser(donut, teacher, write_examples, tmp_path, monkeypatch):
    scorers = fake_scorers()
    monkeypatch.setattr("donut.filters.scoring.Scorers", lambda *names: scorers)
    teacher.write = lambda question, seed: rationale(question, seed) if seed else MARKUP
    source = write_examples(*({"turns": [f"Turn {n} {MARKUP}", "Yes."]} for n in range(9)))
    donut("build", source, "--out", "run", "--teacher", "m", "--base-url", teacher.url)

    def kept():
        return json.loads((tmp_path / "run/run.json").read_text())["counts"]["kept"]

    with closing(build_page(RationaleView(tmp_path / "run"))) as app, chromium() as browser:
        visitor = Visitor(browser, launch(app, free_port(), CSS))
        page = visitor.page
        expect(page.locator("#funnel")).to_contain_text(f"{kept()} of 90 kept")
        expect(page.locator("svg.histogram")).to_have_count(2)
        expect(page.locator("#subject")).to_contain_text(f"Person A: Turn 0 {MARKUP}")
        expect(page.locator("#entries")).to_contain_text(f"not in `Subquestion` lines{MARKUP}")
        page.get_by_role("button", name="Previous").click()
        expect(page.locator("#subject")).to_contain_text("Turn 8")
        page.locator("#search textarea, #search input").fill("TURN 4")
        page.keyboard.press("Enter")
        expect(page.locator("#subject")).to_contain_text("Turn 4")

        before = kept()
        page.locator("#min_critic input[type=number]").fill("0.8")
        command = page.locator("#command textarea, #command input")
        expect(command).to_have_value(re.compile("--min-critic 0.8 "))
        assert kept() == before
        donut(*command.input_value().split()[1:])
        assert kept() < before
        expect(page.locator("#funnel")).to_contain_text(f"{kept()} of 90 kept")
        assert not visitor.outside
        assert not page.locator("#subject img, #entries img").count()
