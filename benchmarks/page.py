"""Search, and each view of the page, among 100,000 documents and 100,000 games.

python -m benchmarks.page [--database-url postgresql://...] [--characters 2000]

Give it a scratch database: it leaves its rows there. The page is timed in `chromium`.
"""

import asyncio
import json
import shutil
import tempfile
import time
from hashlib import sha256
from pathlib import Path
from random import Random
from statistics import median

import httpx
import typer
from playwright.async_api import async_playwright

from benchmarks.server import DOCUMENTS, fill, played
from spyrl_server.corpus import demo
from spyrl_server.store import Store, tables
from spyrl_trainer.connection.client import ServerClient

STORED_DOCUMENTS, DOCUMENTS_A_FILE, ROUNDS = 100_000, 100, 3
VIEWS = {
    "try": "textarea",
    "games": "tbody a",
    "games?caught=true&cursor=50000": "tbody a",
    "games/70000": "mark",
    "play": "form",
    "vote": ".empty",
    "compare": "button[name=choice]",
    "documents": "[aria-label=Documents] a",
    "documents?q=mill": "[aria-label=Documents] a",
    "documents?file=700": "[aria-label=Documents] a",
    "documents/70000": ".pane",
    "guests": ".empty",
    "watch": ".example",
}
SECONDS_UNTIL_SHOWN = """async ([view, content]) => {
    const [start, old] = [performance.now(), document.querySelector("h1")];
    location.hash = `#/${view}`;
    while (old.isConnected || !document.querySelector(content)) {
        await new Promise((resolve) => setTimeout(resolve, 5));
    }
    return (performance.now() - start) / 1000;
}"""


def add_documents(store: Store, characters: int) -> None:
    """Store them directly, since the search for near twins is not what is timed."""
    text, random = " ".join(demo.reports()), Random(0)
    for first in range(DOCUMENTS + 1, STORED_DOCUMENTS + 1, DOCUMENTS_A_FILE):
        batch = [
            {"id": n, "digest": sha256(str(n).encode()).digest(), "held_out": not n % 20}
            | {"source": f"{first}.csv:{n}", "text": text[at : at + characters] + f" item{n}"}
            for n in range(first, first + DOCUMENTS_A_FILE)
            for at in [random.randrange(len(text) - characters)]
        ]
        with store.database.write() as rows:
            rows.insert(tables.documents, batch)
    store.catalog.catch_up()


async def search(http: httpx.AsyncClient, words: str) -> None:
    """Ask until there is a page of documents, or the end."""
    seconds, found, cursor = list[float](), 0, 0
    while cursor is not None and found < 10:
        start = time.perf_counter()
        query = httpx.QueryParams(q=words, limit=10, excerpt=160, cursor=cursor)
        page = (await http.get("/api/documents", params=query)).json()
        seconds.append(time.perf_counter() - start)
        found, cursor = found + len(page["items"]), page["next"]
    print(
        f"{1000 * sum(seconds):6.0f} ms  search for {words}: {found} found in {len(seconds)} "
        f"requests, the slowest of {1000 * max(seconds):.0f} ms"
    )


async def browse(url: str, token: str) -> None:
    """The median time from asking for a view to having its content."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page()
        await page.add_init_script(f"localStorage.setItem('spyrl-token', {json.dumps(token)})")
        await page.goto(f"{url}/#/guests")
        await page.wait_for_selector(".empty")
        for view, content in VIEWS.items():
            seconds = []
            for _ in range(ROUNDS):
                async with asyncio.timeout(30):
                    await page.evaluate(SECONDS_UNTIL_SHOWN, ["guests?", ".empty"])
                    seconds.append(await page.evaluate(SECONDS_UNTIL_SHOWN, [view, content]))
            print(f"{1000 * median(seconds):6.0f} ms  #/{view}")


async def measure(characters: int, database_url: str) -> None:
    overrides = (f"server.database_url={database_url}", "data.held_out=0.2", "eval.score=overlap")
    with tempfile.TemporaryDirectory() as folder:
        async with played(Path(folder, "run"), 400, 1, *overrides) as (store, http):
            for step in (0, 1):
                await ServerClient(http).evaluate(step)
            add_documents(store, characters)
            fill(store, 1)
            for words in ("mill", "item99999"):
                await search(http, words)
            await asyncio.sleep(20)
            print("Once the server has gathered the documents' words:")
            for words in ("mill", "item99999", "mill item5000", "nowhere"):
                await search(http, words)
            await browse(str(http.base_url), Path(folder, "run", "token").read_text())


def main(database_url: str = "null", characters: int = 2000) -> None:
    asyncio.run(measure(characters, database_url))


if __name__ == "__main__":
    typer.run(main)
