"""Drives the demo in headless Chromium."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    names = (os.getenv("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.getenv("CI") else pytest.skip)("needs Chromium on PATH or in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Visitor:
    def __init__(self, browser, url):
        self.page = browser.new_context(viewport={"width": 1100, "height": 860}).new_page()
        self.outside = []
        # Anything that the page asks of another host is noted, and never sent.
        self.page.route(lambda asked: not asked.startswith(url), self._refuse)
        self.page.goto(url)
        self.box = self.page.locator("#message textarea")
        self.chat = self.page.locator("#chat")
        self.plain = self.page.locator("#plain")
        self.status = self.page.locator("#status textarea")
        self.stop = self.page.locator("#message .stop-button")

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def say(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def waits_until_ready(self):
        expect(self.status).to_have_value(re.compile(r"replies\.$"), timeout=900_000)

    def exchanges(self, text):
        self.say(text)
        expect(self.stop).to_be_visible()
        self.stop.wait_for(state="detached", timeout=300_000)

    def sees(self, text):
        """Waits for the text, and for the answer that it is part of to end."""
        expect(self.chat).to_contain_text(text)
        expect(self.stop).to_have_count(0)
