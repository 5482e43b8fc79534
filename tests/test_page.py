"""Each view of the page, from one end of a use to the other."""

# ruff: noqa: F401, F811
import re

import pytest
from playwright.async_api import expect

from spyrl_trainer.cli.reports import write_report
from spyrl_trainer.launch.reading import open_run
from tests.browser import anyio_backend, browser, go, home, refusal, sees, titled, visit
from tests.hosted import evaluate_twice, publication, until
from tests.processes import free_port
from tests.services import PROJECT

pytestmark = pytest.mark.anyio

MARKUP = "<img src=x onerror=alert(1)> <script>alert(2)</script> **bold**"
TEXT = (
    f"🌉 The bridge cost $5 and then $10 million. {MARKUP}\n\n"
    r"Its arch follows $y = \frac{x^2}{4}$, and its load is \[ \int_0^1 w(x)\,dx \] at most."
)


def say(prompt):
    if "Which player" in prompt:
        return r"It is vague: \boxed{2}"
    return "a private note\nAnswer: " + ("A bridge was built." if "the spy:" in prompt else MARKUP)


@pytest.fixture
def database():
    return []


async def tab_to(page, locator):
    for _ in range(30):
        await page.keyboard.press("Tab")
        if await locator.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError("the keyboard does not reach it")


async def test_two_people_play_beside_the_model(host, visit):
    async with host(
        "game.max_output_tokens=90",
        "game.max_document_tokens=256",
        "game.max_think_tokens=99",
        say=say,
    ) as server:
        operator = await visit(home(server))
        await go(operator, "Play")
        await operator.get_by_label("Pasted text").check()
        await operator.get_by_label("Your text").fill(TEXT)
        await operator.get_by_label("People in the 5 seats").select_option("2")
        await sees(operator, "Play", "play")
        await operator.get_by_role("button", name="Deal").dblclick()
        await expect(operator.get_by_text("Game 1 has 2 invites")).to_be_visible()
        await sees(operator, "Play", "invites")
        first, second = [
            await visit(await operator.get_by_label(f"Invite {n}: a seat").input_value())
            for n in (1, 2)
        ]

        await sees(first, "Your turn to write", "write")
        await first.get_by_label("Your text").fill("A dear bridge.")
        await first.reload()
        await expect(first.get_by_label("Your text")).to_have_value("A dear bridge.")
        await first.get_by_role("button", name="Hand it in").dblclick()
        await sees(first, "Waiting for the others", "wait")

        # The second person uses the keyboard alone.
        await tab_to(second, second.get_by_label("Your text"))
        await second.keyboard.type("It has an arch.")
        await tab_to(second, second.get_by_role("button", name="Hand it in"))
        await second.keyboard.press("Enter")
        await sees(second, "Who is the spy?", "ballot")
        await tab_to(second, second.get_by_label("Player 1", exact=True))
        await second.keyboard.press("ArrowDown")
        await second.keyboard.press("Enter")

        await expect(first.get_by_text("It has an arch.")).to_be_visible()
        await expect(first.get_by_role("region", name="Document")).to_contain_text(
            f"$5 and then $10 million. {MARKUP}"
        )
        await expect(first.locator("math mfrac")).to_have_count(1)
        await first.get_by_label("Why?").fill("I cannot tell.")
        await first.get_by_role("button", name="Abstain").click()
        await sees(first, "The reveal", "reveal")

        [game] = await server.games()
        assert [(vote["choice"], vote["thoughts"]) for vote in game["votes"][5:]] == [
            (None, "I cannot tell."),
            (2, ""),
        ]
        await expect(second.get_by_text(f"Player {game['spy']} was the spy")).to_be_visible()
        marked = await first.locator("mark").evaluate(
            "mark => [...mark.childNodes].map((n) => n.title || n.textContent).join('')"
        )
        assert marked == TEXT[game["hidden"]["start"] : game["hidden"]["end"]]
        assert await first.locator("main img, main script").count() == 0


async def test_a_guest_votes_again_and_again(host, visit):
    async with host("game.max_think_tokens=99", say=say) as server:
        operator = await visit(home(server))
        await go(operator, "Guests")
        await sees(operator, "Guests", "guests-empty")
        await operator.get_by_label("Their name").fill("Ada <b>")
        await operator.get_by_role("button", name="Make a pass").click()
        guest = await visit(await operator.get_by_label("Ada <b>'s link").input_value())
        await sees(operator, "Guests", "guests")

        await sees(guest, "Play", "play-guest")
        await expect(guest.get_by_role("navigation").get_by_role("link")).to_have_text(
            ["Play", "Vote", "Compare"]
        )
        await go(guest, "Vote")
        await sees(guest, "Vote", "vote-empty")
        for button in ("Deal me a game", "Next game"):
            await guest.get_by_role("button", name=button).click()
            await expect(guest.get_by_role("heading", level=1)).to_have_text("Who is the spy?")
            await guest.get_by_text("A bridge was built.").click()
            await guest.get_by_role("button", name="Vote").click()
            await expect(guest.get_by_text("You were right.")).to_be_visible()
        await go(guest, "Vote")
        await expect(guest.get_by_role("row", name="Ada <b> 2 100%")).to_be_visible()
        await sees(guest, "Vote", "vote")

        await operator.get_by_role("button", name="Revoke").click()
        await operator.get_by_role("button", name="Yes, revoke").click()
        await expect(guest.get_by_text("This guest pass has been revoked.")).to_be_visible(
            timeout=20_000
        )
        await sees(guest, "This cannot be shown", "refused")
        visit.expected.append(refusal(401))


async def test_watching_and_inspecting_a_run(host, visit):
    async with host("run.steps=20", "game.max_think_tokens=99", say=say) as server:
        page = await visit(home(server, "#/games"))
        await sees(page, "Sign in", "sign-in")
        await page.get_by_label("Your link or token").fill(server.folder.token())
        await page.keyboard.press("Enter")
        await sees(page, "Games", "games-empty")
        await go(page, "Watch")
        await sees(page, "The run", "watch-empty")

        await server.begin(last_step=20)
        for step in range(1, 9):
            await server.train(step, version=step)
        await expect(page.locator(".tiles").get_by_text("8 of 20")).to_be_visible()
        await expect(page.locator(".chart .readout")).to_contain_text(["step 8"] * 5)
        await expect(page.locator(".chart").first.locator(".shade")).to_have_count(4)
        await page.get_by_role("button", name="Pause").click()
        await expect(page.get_by_text("Paused")).to_be_visible()
        assert (await server.get("/api/run"))["paused"]
        await sees(page, "The run", "watch")
        await page.get_by_role("button", name="Resume").click()
        await expect(page.get_by_text("Training", exact=True)).to_be_visible()

        await server.take(10)
        await go(page, "Games")
        await sees(page, "Games", "games")
        await page.get_by_role("link", name="Older").click()
        await expect(page.get_by_role("link", name=re.compile(r"Game \d"))).to_have_count(10)
        await page.get_by_label("Spy").first.select_option("true")
        await page.get_by_role("button", name="Filter").click()
        await page.wait_for_url("**/#/games?caught=true")
        await page.reload()
        caught = await server.games(caught=True)
        await expect(page.get_by_role("link", name=re.compile(r"Game \d"))).to_have_text(
            [f"Game {game['id']}" for game in caught[::-1]]
        )

        await page.get_by_role("link", name=f"Game {caught[0]['id']}", exact=True).click()
        await expect(
            page.get_by_text(f"trained on in step {caught[0]['trained_in'][0]}")
        ).to_be_visible()
        await page.get_by_text("Private reasoning").first.click()
        await page.get_by_text("The model's reasons").click()
        await page.get_by_text("Reasoning", exact=True).first.click()
        await expect(page.get_by_text("a private note").first).to_be_visible()
        await sees(page, f"Game {caught[0]['id']}", "game")
        await page.get_by_role("button", name="As the spy saw it").click()
        await expect(page.get_by_role("region", name="Document")).to_contain_text("[...]")

        await page.goto(home(server, "docs"))
        await expect(page.get_by_text("/api/seat/vote")).to_be_visible()


async def test_typing_outlasts_the_server_and_leaving_is_announced(host, visit):
    port = f"server.port={free_port()}"
    async with host(port) as server:
        game = await server.http.post("/api/games", json={"human_players": 2})
        page = await visit(game.json()["invites"][0]["url"])
        await page.get_by_label("Your text").fill("Before")
        await server.http.post("/api/open-games/1/start")
    await expect(page.get_by_text("The server is not answering")).to_be_visible()
    await page.get_by_label("Your text").fill("Before and during")
    async with host(port, "server.turn_seconds=5") as server:
        await page.reload()
        await expect(page.get_by_label("Your text")).to_have_value("Before and during")
        await page.get_by_role("button", name="Hand it in").click()
        await expect(page.get_by_text("taken 1 place of people who ran out of time")).to_be_visible(
            timeout=20_000
        )
        await until(lambda: server.games(status="finished"))
        await expect(page.get_by_text("The model, in place of a person who left")).to_have_count(2)


async def test_a_stored_document_played_by_the_model_alone(host, visit):
    tex = "The $0$s, $a =\nb$ and \\begin{align*} c &= d \\end{align*} cost $5.\n\nUS$ 3 is less."
    async with host("game.mask=0") as server:
        await server.http.post("/api/documents", json={"text": tex})
        server.players.open.clear()
        page = await visit(home(server))
        await go(page, "Play")
        await page.get_by_label("A stored one").check()
        await page.get_by_role("button", name="Show more").click()
        await page.get_by_label("15. The").check()
        await page.get_by_label("People in the 5 seats").select_option("0")
        await sees(page, "Play", "play-stored")
        await page.get_by_role("button", name="Deal").click()
        await expect(page.get_by_text("This game is in play")).to_be_visible()
        await sees(page, "Game 1", "game-in-play")
        server.players.open.set()
        await expect(page.get_by_role("link", name="document 15")).to_be_visible()
        await expect(page.locator(".pane .formula:has(math)")).to_have_count(3)
        await expect(page.locator(".pane")).to_contain_text("cost $5.\n\nUS$ 3 is less.")
        await sees(page, "Game 1", "game-mathematics")


async def test_held_out_scores_the_blind_comparison_and_the_report(host, visit):
    async with host("eval.documents=3", "game.max_think_tokens=99") as server:
        page = await visit(home(server, "#/compare"))
        await page.get_by_label("Your link or token").fill(server.folder.token())
        await page.keyboard.press("Enter")
        await sees(page, "Compare", "compare-empty")
        await evaluate_twice(server, MARKUP, "They worked for days after the storm.")
        await go(page, "Watch")
        await expect(page.get_by_role("row", name=re.compile("^Coverage.*Too few"))).to_be_visible()
        for paragraph in (await server.get("/api/run/verdict"))["paragraphs"]:
            await expect(page.get_by_text(paragraph)).to_be_visible()
        await expect(page.get_by_role("row", name="Copying Too few games")).to_be_visible()
        await sees(page, "The run", "watch-scores")

        await go(page, "Compare")
        await titled(page, "Compare")
        await expect(page.get_by_text(MARKUP)).to_be_visible()
        after_is_first = "They worked" in await page.locator("form .card").first.inner_text()
        await page.get_by_role("button", name=f"{'A' if after_is_first else 'B'} is better").click()
        await expect(page.get_by_text("You have made 1 choice.")).to_be_visible()
        await sees(page, "Compare", "compare")
        await page.get_by_role("button", name="Finish").click()
        await page.get_by_role("button", name="Yes, finish").click()
        await expect(page.get_by_role("row", name="1 1 100%")).to_be_visible()

        report = write_report(open_run(server.folder.path), None)
        await page.route("**/report", lambda route: route.fulfill(path=report))
        await page.goto(home(server, "report"))
        await expect(page.get_by_text(MARKUP).first).to_be_visible()
        await expect(page.get_by_text("people preferred step 1 to the start 100%")).to_be_visible()
        await sees(page, "run", "report")


async def test_a_users_game_and_its_terms_need_no_page_code(host, visit, tmp_path):
    (tmp_path / "mine.py").write_text("def brevity(document, output): return -len(output)")
    game = f"reward.source={PROJECT}/examples/gap_game.py:GapGame"
    own = (
        game,
        f"reward.terms={tmp_path}/mine.py:brevity",
        "reward.fouls=true",
        "game.think=false",
    )
    async with host(*own, say=lambda _: MARKUP[:20]) as server:
        await server.begin()
        [first, *_] = await server.take(1)
        update = publication(1, 1, [first.game])
        update.update.metrics.figures = {"writer reward: brevity": -20.0, "fouls": 1.0}
        await server.client.publish(update)
        page = await visit(home(server))
        await expect(page.locator(".chart", has_text="Writer reward: brevity")).to_contain_text(
            "-20"
        )
        await expect(page.get_by_role("navigation")).not_to_contain_text("Play")
        await sees(page, "The run", "watch-own-game")
        await go(page, "Games")
        await page.get_by_role("link", name=f"Game {first.game}", exact=True).click()
        await expect(page.locator(".turn").first).to_contain_text(
            f"{MARKUP[:20]}game +0.333 · brevity \u221220.000"
        )
        await expect(page.get_by_text("Foul: unfinished")).to_have_count(5)
        await expect(page.get_by_role("heading", name="Guesser 5")).to_be_visible()
        await sees(page, f"Game {first.game}", "game-turns")


async def test_a_game_with_no_document_has_a_view_too(host, visit, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import spyrl\n"
        "class Riddles(spyrl.Method):\n"
        "    needs_documents = False\n"
        "    async def play(self, case, agents):\n"
        "        await agents['writer'].generate([spyrl.Prompt('Pose a riddle.')])\n"
    )
    own = (f"reward.source={tmp_path}/mine.py:Riddles", "data.paths=[]")
    async with host(*own, say=lambda _: "What has keys?") as server:
        await server.begin(last_step=1)
        await server.take(1)
        page = await visit(home(server))
        await go(page, "Games")
        await page.get_by_role("row", name="What has keys?").last.get_by_role("link").click()
        await expect(page.locator(".turn")).to_contain_text("Writer 1reward 0.000What has keys?")
        await expect(page.locator("main")).not_to_contain_text(re.compile("document|pasted"))


async def test_an_episode_of_r_zero_shows_each_role(host, visit):
    def say(prompt):
        return r"<question>What is 2 + 2?</question> " * ("contest" in prompt) + r"\boxed{4}"

    own = ("reward.source=r-zero", "task=questions", "data.paths=[]", "reasoning.attempts=2")
    async with host(*own, "game.think=false", "reasoning.proposals=2", say=say) as server:
        await server.begin(last_step=1)
        [first, *_] = await server.take(1)
        page = await visit(home(server))
        await go(page, "Games")
        await page.get_by_role("link", name=f"Game {first.game}", exact=True).click()
        await expect(page.locator(".turn").first).to_contain_text("What is 2 + 2?")
        for turn in ("Challenger 2", "Solver 1"):
            await expect(page.get_by_role("heading", name=turn)).to_be_visible()
        await sees(page, f"Game {first.game}", "game-r-zero")
