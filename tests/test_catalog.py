"""Searching the corpus and taking documents out of play, on both databases."""

import asyncio
import json

import pytest

from spyrl_server.store import search, vocabularies
from tests.hosted import until

pytestmark = pytest.mark.anyio

TEXTS = ["Élan at 100% power.", "élan_vital\0 and power", "ÉLAN, in “quotes”", "Power 342 of a\\b"]


async def upload(server, name, texts):
    rows = "\n".join(json.dumps({"text": text}) for text in texts)
    answer = await server.http.post("/api/documents/files", params={"name": name}, content=rows)
    return answer.raise_for_status().json()


async def every(server, path, **params):
    page = await server.get(path, **params)
    later = await every(server, path, **params | {"cursor": page["next"]}) if page["next"] else []
    return page["items"] + later


@pytest.mark.parametrize("seconds", [0, 60])
async def test_a_search_finds_the_same_however_it_is_cut_into_pages(host, monkeypatch, seconds):
    monkeypatch.setattr(search, "_SECONDS", seconds)
    monkeypatch.setattr(search, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(vocabularies, "_BLOCK", 3)
    async with host() as server:
        await upload(server, "Odd one.jsonl", [*TEXTS, "", " ", "", ""])
        known = server.store.catalog._vocabularies
        await server.get("/api/documents")
        await until(lambda: asyncio.sleep(0, not known.may_have(1, 17, ["nowhere"])))
        for words, wanted in {
            "élan": [0, 1, 2],
            "POWER Élan": [0, 1],
            "%": [0],
            "n_v": [1],
            "342": [3],
            "a\\b": [3],
            "odd ONE": [0, 1, 2, 3],
            "' OR 1=1 --": [],
        }.items():
            found = await every(server, "/api/documents", q=words, file=2, limit=2)
            assert [each["text"] for each in found] == [TEXTS[n] for n in wanted], words
        left = await every(server, "/api/documents/rejections", q="empty", order="newest", limit=3)
        assert [each["source"][-1] for each in left] == list("8765")
        [found] = await every(server, "/api/documents", q="100%", excerpt=8)
        assert found["text"] == "…t 100% p…"


async def test_a_withdrawn_file_is_not_dealt_until_it_is_sent_again(host):
    async def dealt(step):
        await server.client.deal_through(step)
        ids = await server.train(step, version=step)
        return sorted(game["document_id"] for game in await server.games() if game["id"] in ids)

    async with host("data.held_out=0", "train.games_per_step=4") as server:
        await upload(server, "new.jsonl", TEXTS)
        await server.begin(last_step=1)
        await dealt(1)
        await server.http.put("/api/documents/files/1/withdrawal")
        assert await dealt(2) == [15, 16, 17, 18]
        await server.http.put("/api/documents/files/2/withdrawal")
        assert (await server.http.post("/api/games", json={})).status_code == 409
        assert (await upload(server, "mended.jsonl", TEXTS[:2]))["added"] == 2
    async with host("data.held_out=0", "train.games_per_step=4") as server:
        assert await dealt(3) == [15, 15, 16, 16]
        counts = await server.get("/api/documents/counts")
        assert (counts["training"], counts["withdrawn"]) == (2, 16)
        assert [each["withdrawn"] for each in await every(server, "/api/documents/files")] == [
            2,
            14,
        ]
