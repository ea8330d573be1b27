"""A browser on a real server, and a plain client that signs in as a browser would."""

import os
import re
import shutil
from contextlib import contextmanager
from html import unescape
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from tests.service.support import ADMIN_KEY, PATIENCE, ok

MUSIC = "/console/projects/music"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


class Visitor(TestClient):
    """Follows no redirects, and holds a cookie but no key."""

    def __init__(self, app, key=ADMIN_KEY, **options):
        super().__init__(app, follow_redirects=False, **options)
        if key:
            assert self.post("/", data={"key": key}).status_code == 303
            page = self.get("/console/projects", follow_redirects=True).text
            self.form_token = re.search(r'name="form_token" value="(\w+)"', page)[1]

    def submit(self, url, files=None, **fields):
        return self.post(url, data=fields | {"form_token": self.form_token}, files=files)

    def preview(self, kind, content, name="file.csv", **fields):
        sent = self.submit(f"{MUSIC}/data/{kind}", {"file": (name, content)}, **fields)
        return self.follow(sent)

    def store(self, kind, preview, action="store", **typed):
        """Press one of the preview's buttons."""
        form = re.search(r'id="options"(.*?)</form>', ok(preview).text, re.DOTALL)[1]
        fields = {
            name: unescape(text) for name, text in re.findall(r'name="(\w+)" value="(.*?)"', form)
        }
        return self.follow(self.post(f"{MUSIC}/data/{kind}/{action}", data=fields | typed))

    def follow(self, reply):
        place = reply.headers.get("location")
        return self.get(place, follow_redirects=True) if place else reply


@contextmanager
def browsing(url):
    """A page that fails the test on a script error, a broken policy or a call to another site."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("install Chromium")
    expect.set_options(timeout=PATIENCE * 1_000)
    faults = []

    def note_message(message):
        # Refusals are meant to have a 4xx status or 503, which Chromium also logs.
        if message.type == "error" and not re.search(r"status of (4\d\d|503)", message.text):
            faults.append(message.text)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(base_url=url, viewport=DESKTOP, ignore_https_errors=True)
        page.set_default_timeout(PATIENCE * 1_000)
        page.on("console", note_message)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or faults.append(sent))
        page.on("dialog", lambda ask: ask.accept() if ask.type == "confirm" else faults.append(ask))
        yield page
        browser.close()
    assert not faults


def check_layout(page, name):
    """The page fits a phone and a desktop. EQUIREC_TEST_SCREENSHOTS names a folder for pictures."""
    page.wait_for_load_state()
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
        if folder := os.environ.get("EQUIREC_TEST_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                file = Path(folder) / f"{name}-{size['width']}-{scheme}.png"
                page.screenshot(path=file, full_page=True)
    if folder:
        page.pdf(path=Path(folder) / f"{name}.pdf", format="A4")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), name
