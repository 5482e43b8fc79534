"""The page in real Chromium. `sees` checks a view with axe, and for overflow.

With SPYRL_SCREENSHOTS=folder, it also saves the view there: narrow and wide, light and dark.
A test module takes the fixtures with `from tests.browser import anyio_backend, browser, ...`.
"""

import os
import re
from pathlib import Path

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright, expect

from tests.services import need_program

expect.set_options(timeout=30_000)
REFUSAL = "Failed to load resource"


@pytest.fixture(scope="module")
def anyio_backend():
    """One event loop serves a module, so that its tests can share a browser."""
    return "asyncio"


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=need_program("chromium"))
        yield launched
        await launched.close()


@pytest.fixture
async def visit(browser):
    """Opens a URL as a new person, in a browser context of their own.

    Any error in the console fails the test, but for those that begin as `visit.expected` does.
    """
    problems = []

    async def visit(url):
        context = await browser.new_context(viewport={"width": 1440, "height": 900})
        page, origin = await context.new_page(), re.match(r"http://[^/]+", url)[0]
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: problems.append(f"alert {dialog.message}"))
        own = (origin, f"blob:{origin}", "data:")
        page.on("request", lambda r: r.url.startswith(own) or problems.append(r.url))
        await page.goto(url)
        return page

    # A page outlives its server by a moment.
    visit.expected = [f"{REFUSAL}: net::ERR"]
    yield visit
    for context in browser.contexts:
        await context.close()
    assert [each for each in problems if not each.startswith(tuple(visit.expected))] == []


def refusal(status):
    return f"{REFUSAL}: the server responded with a status of {status}"


def button(page, name):
    return page.get_by_role("button", name=name, exact=isinstance(name, str))


async def titled(page, title):
    await expect(page.get_by_role("heading", level=1)).to_have_text(title)


async def shows(page, text):
    await expect(page.get_by_text(text).first).to_be_visible()


async def operator_at(visit, server, section):
    page = await visit(home(server))
    await go(page, section)
    return page


def home(server, path=""):
    return (
        f"{server.http.base_url}/{path}"
        if path
        else f"{server.http.base_url}/#token={server.folder.token()}"
    )


async def sees(page, title, name):
    await titled(page, title)
    for width, scheme in [(390, "light"), (390, "dark"), (1440, "dark"), (1440, "light")]:
        await page.set_viewport_size({"width": width, "height": 900})
        await page.emulate_media(color_scheme=scheme)
        found = (await Axe().run(page)).response["violations"]
        assert [
            (v["id"], v["nodes"][0]["html"])
            for v in found
            if v["impact"] in ("serious", "critical")
        ] == []
        assert await page.evaluate("document.documentElement.scrollWidth") <= width, name
        if folder := os.environ.get("SPYRL_SCREENSHOTS"):
            await page.screenshot(
                path=Path(folder, f"{name}-{width}-{scheme}.png"), full_page=True, caret="initial"
            )


async def go(page, section):
    await page.get_by_role("navigation").get_by_role("link", name=section).click()
