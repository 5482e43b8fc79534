"""Every route that users call, timed on a server that holds some games and two evaluations."""

import json
import time
from collections import defaultdict
from random import Random
from typing import Any

import httpx

from spyrl_server.corpus import demo

ROUNDS = 20
_READS = (
    "/healthz",
    "/metrics",
    "/api/me",
    "/api/run",
    "/api/run/metrics",
    "/api/run/evaluations",
    "/api/run/verdict",
    "/api/run/audits",
    "/api/run/result",
    "/api/run/corpus",
    "/api/open-games",
    "/api/games/{game}",
    "/api/games?cursor={game}",
    "/api/games?order=newest&caught=true&cursor={game}",
    "/api/games?document_id={document}",
    "/api/games?status=failed",
    "/api/documents/{document}",
    "/api/documents?cursor={document}",
    "/api/documents?q=mill&excerpt=160",
    "/api/documents/files",
    "/api/documents/counts",
    "/api/documents/rejections",
    "/api/guests",
    "/api/comparisons",
    "/api/comparisons/progress",
    "/api/scoreboard",
)


class Tour:
    def __init__(self, http: httpx.AsyncClient, games: int, documents: int) -> None:
        self._http, self._games, self._documents = http, games, documents
        self._random, self._reports = Random(0), demo.reports()
        self.seconds: dict[str, list[float]] = defaultdict(list)

    async def take(self) -> None:
        for _ in range(ROUNDS):
            for route in _READS:
                await self._call("GET", route)
        for _ in range(ROUNDS):
            await self._operate()
            await self._play_as_a_guest()

    async def _operate(self) -> None:
        await self._call("POST", "/api/run/pause")
        await self._call("POST", "/api/run/resume")
        await self._call("POST", "/api/documents", json={"text": self._text(60)})
        await self._call("POST", "/api/trials/cut", json={"text": self._text(60)})
        for method in ("PUT", "DELETE"):
            await self._call(method, "/api/documents/files/1/withdrawal")
        rows = "\n".join(json.dumps({"text": self._text(60)}) for _ in range(100))
        await self._call("POST", "/api/documents/files?name=100.jsonl", content=rows)

    async def _play_as_a_guest(self) -> None:
        guest = await self._call("POST", "/api/guests", json={"name": "Ada"})
        pair = await self._call("GET", "/api/comparisons/next", guest["token"])
        choice = {"step": pair["step"], "document_id": pair["document_id"], "choice": 1}
        await self._call("POST", "/api/comparisons", guest["token"], json=choice)
        [invite] = (await self._call("POST", "/api/games", guest["token"], json={}))["invites"]
        seat, output = invite["token"], {"text": self._text(8)}
        await self._until(seat, "write")
        await self._call("PUT", "/api/seat/draft", seat, json=output)
        await self._call("POST", "/api/seat/output", seat, json=output)
        await self._until(seat, "vote")
        await self._call("POST", "/api/seat/vote", seat, json={"choice": 1})
        await self._until(seat, "done")
        await self._call("DELETE", "/api/guests/{guest}", guest=guest["id"])

    async def _until(self, seat: str, turn: str) -> None:
        while (await self._call("GET", "/api/seat", seat))["turn"] != turn:
            pass

    async def _call(
        self, method: str, route: str, token: str = "", guest: int = 0, **body: Any
    ) -> Any:
        game, document = (self._random.randint(1, n) for n in (self._games, self._documents))
        path = route.format(game=game, document=document, guest=guest)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        start = time.perf_counter()
        response = await self._http.request(method, path, headers=headers, **body)
        self.seconds[f"{method} {route}"].append(time.perf_counter() - start)
        response.raise_for_status()
        return response.json() if response.content.startswith(b"{") else None

    def _text(self, sentences: int) -> str:
        return " ".join(self._random.sample(self._reports, sentences))
