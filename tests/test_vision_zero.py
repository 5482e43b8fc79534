"""The spy game on pictures: in process, on vLLM, and with people."""

# ruff: noqa: F401, F811
import asyncio
import io
import json
import re
from collections import Counter

import pytest
import torch
from PIL import Image
from playwright.async_api import expect
from transformers import AutoModelForImageTextToText, AutoProcessor

from spyrl_server.corpus.pictures import GREY, Pictures, text_for
from spyrl_server.play.method import needs_of
from spyrl_server.sampling.sampler import Policy, SamplingRequest, TokenPrompt
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_trainer.inference.sampler import LocalSampler
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.model import sight
from spyrl_trainer.update.loss import logprobs_under
from tests.browser import anyio_backend, browser, button, go, home, operator_at, sees, titled, visit
from tests.games import learner_of
from tests.hosted import hosted
from tests.pictures import drawn, file_of, on_pictures, seeing_model
from tests.processes import assert_books_balance, metrics_of, spyrl
from tests.released import call
from tests.stack import vllm_for
from tests.test_people import Person

pytestmark = pytest.mark.anyio

TASK = "Describe the objects in this picture in one sentence."


def plain_logprobs(folder, image, reply):
    """By transformers alone, as the model's own card says to call it."""
    processor = AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": TASK}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=text, images=[image], return_tensors="pt")
    ids = torch.cat([inputs["input_ids"], torch.tensor([reply.tokens])], 1)
    model = AutoModelForImageTextToText.from_pretrained(folder)
    rows = model(ids, pixel_values=inputs["pixel_values"]).logits[0, -len(reply.tokens) - 1 : -1]
    return rows.log_softmax(1)[range(len(rows)), list(reply.tokens)].tolist()


async def assert_each_sees_its_own(settings, players, tolerance):
    prompter, pictures = prompter_for(method_of(settings)), Pictures.of(settings.config)
    keys = [pictures.add(drawn(colour)) for colour in ("red", "blue")]
    prompts = [TokenPrompt(prompter.plain(prompter.document(text_for(k))), 8, 0) for k in keys]
    await players.load(Policy(0, None))
    asks = (SamplingRequest(game, "performer") for game in range(2))
    answers = await asyncio.gather(
        *map(players.generate, asks, zip(prompts), [1.0] * 2, strict=True)
    )
    replies, model = [reply for [reply] in answers], settings.config.model.name
    trained = logprobs_under(learner_of(settings.config).policy_model, replies, 1.0)
    for reply, ours, shown in zip(replies, trained.split(8), (keys, keys[::-1]), strict=True):
        own, other = (plain_logprobs(model, pictures.square(key), reply) for key in shown)
        assert ours.tolist() == pytest.approx(own, abs=1e-4)
        assert list(reply.logprobs) == pytest.approx(own, abs=tolerance)
        assert other != pytest.approx(own, abs=10 * tolerance)


async def test_two_pictures_of_one_size_in_one_batch(settings_with, on_pictures, monkeypatch):
    settings, encoded, encode = settings_with(*on_pictures), [], sight.Sight._encode
    monkeypatch.setattr(sight.Sight, "_encode", lambda s, k: encoded.append(k) or encode(s, k))
    needs = needs_of(method := method_of(settings), prompter_for(method))
    players = LocalSampler(settings.config, needs, TorchThread())
    await assert_each_sees_its_own(settings, players, 1e-4)
    assert len([key for key in encoded if key != sight.TRIAL]) == 2


async def test_through_vllm(settings_with, on_pictures, arguments, tmp_path):
    settings = settings_with(*on_pictures, "game.ballot=scored", f"run.dir={tmp_path / 'first'}")
    with vllm_for(settings, tmp_path) as players:
        await assert_each_sees_its_own(settings, players, 1e-3)
        more = ["game.ballot=scored", "train.max_staleness=0", "run.steps=2"]
        spyrl("run", *arguments, *on_pictures, *more, f"server.players_url={players.url}")
    assert max(line["logprob_gap"] for line in metrics_of(tmp_path / "run")) < 1e-3


@pytest.mark.parametrize(
    ("ballot", "rounds", "degradation"), [("scored", 1, "cover"), ("reasoned", 2, "blank")]
)
def test_a_run_and_its_export(arguments, on_pictures, call, tmp_path, ballot, rounds, degradation):
    run, task = tmp_path / "run", tmp_path / "task.yaml"
    task.write_text(json.dumps({"extends": "pictures", "degradation": degradation}))
    rules = [f"task={task}", f"game.ballot={ballot}", f"game.rounds={rounds}", "run.steps=2"]
    summary = call("run", *arguments, *on_pictures, *rules, "train.max_staleness=0").out
    assert "too long" not in summary
    assert max(line["logprob_gap"] for line in metrics_of(run)) < 1e-3
    game = assert_books_balance(run, 2, 3)[0]
    assert [len(seat["output"].split("\n")) for seat in game["seats"]] == [rounds] * 3

    call("export", run, tmp_path / "out")
    assert not AutoProcessor.from_pretrained(tmp_path / "out").image_processor.do_image_splitting
    said = call("generate", tmp_path / "out", "--task", task, "--data", tmp_path / "pictures").out
    assert len(said.splitlines()) == 8


def test_the_report_shows_the_pictures(arguments, on_pictures, call, tmp_path):
    scored = ["data.paths=[spyrl:scenes]", "data.limit=20", "eval.documents=2", "run.steps=1"]
    call("run", *arguments, *on_pictures, *scored, "eval.score=objects")
    call("report", tmp_path / "run")
    report = (tmp_path / "run/report.html").read_text()
    assert len(re.findall('<img [^>]*src="data:image/', report)) >= 2
    assert "[picture " not in report


@pytest.fixture
def host(settings_with, on_pictures, seeing_model):
    roomy = ("game.max_output_tokens=20", "game.max_vote_tokens=20")
    tokenizer = ChatTokenizer(str(seeing_model))
    return lambda *more: hosted(
        settings_with(*on_pictures, *roomy, *more), tokenizer, say=lambda _: "A red square."
    )


async def people_at(server, count):
    game = await server.http.post("/api/games", json={"human_players": count})
    return [Person(server, each["token"]) for each in game.raise_for_status().json()["invites"]]


async def test_nothing_but_its_pixels_tells_the_spys_picture(host):
    async with host("game.turns=parallel") as server:
        people = await people_at(server, 3)
        views = [await person.look("write") for person in people]
        answers = [
            await server.http.get(
                "/api/seat/picture", headers={"Authorization": f"Bearer {p.token}"}
            )
            for p in people
        ]
    assert "[picture" not in json.dumps(views)
    assert len({str({**answer.headers, "date": ""}) for answer in answers}) == 1
    [(civilian, two), (spy, one)] = Counter(answer.content for answer in answers).most_common()
    assert (two, one) == (2, 1)
    spy, civilian = (Image.open(io.BytesIO(each)) for each in (spy, civilian))
    assert spy.getpixel((0, 0)) == civilian.getpixel((0, 0)) == GREY
    assert spy.getpixel((20, 100)) != civilian.getpixel((20, 100)) == (255, 255, 255)


async def test_a_person_gives_clues_in_two_rounds_and_votes(host, visit):
    async with host("game.rounds=2") as server:
        upload = {"params": {"name": "new.webp"}, "content": file_of(drawn("teal"), "WEBP")}
        assert (await server.http.post("/api/documents/files", **upload)).json()["added"] == 1
        [person] = await people_at(server, 1)
        page = await visit(home(server, f"#/seat/{person.token}"))
        for clue in ("It has a corner.", "The corner is white."):
            await expect(page.get_by_label("Your text")).to_have_value("")
            await expect(page.get_by_role("img")).to_have_js_property("naturalWidth", 512)
            await page.get_by_label("Your text").fill(clue)
            await sees(page, "Your turn to write", "picture-write")
            await button(page, "Hand it in").click()
        await sees(page, "Who is the spy?", "picture-vote")
        seat = (await person.look())["seat"]
        await page.get_by_label(f"Player {seat % 3 + 1}", exact=True).check()
        await button(page, "Vote").click()
        await sees(page, "The reveal", "picture-reveal")
        await expect(page.get_by_role("img")).to_have_count(2)
        output = (await person.look())["reveal"]["seats"][seat - 1]["output"]
        assert output == "It has a corner.\nThe corner is white."
