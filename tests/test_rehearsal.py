"""The whole stack with real Postgres, Redis, vLLM and two DeepSpeed ranks, on a CPU."""

import shutil
import signal
import time

import pytest
from peft import PeftModel
from redis import Redis
from transformers import AutoModelForCausalLM

from spyrl_server.episode.actions import Reply
from tests.games import naive_logprobs
from tests.processes import assert_books_balance, metrics_of, wait_until
from tests.services import PROJECT
from tests.stack import stack_for

STEPS = 36
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
IN_FP32 = "server.vllm.dtype=float32"  # vLLM's CPU build takes adapters in fp32 too


@pytest.mark.parametrize("adapters", [False, True], ids=["full-weights", "separate-adapters"])
def test_four_updates(tmp_path, corpus, adapters):
    overrides = ["train.lr=2e-5", "train.games_per_step=2", "game.think=false"]
    if adapters:
        overrides = ["model.policies=separate", "model.lora_rank=8", "game.ballot=scored", IN_FP32]
    # With no staleness, each update compares the trainer with what the last reload left in vLLM.
    stack = stack_for(tmp_path, corpus, f"model.name={SMOL}", "train.max_staleness=0", *overrides)
    with stack.up():
        assert stack.wait("trainer") == 0
        lines = metrics_of(stack.run)
        assert [line["logprob_gap"] < 1e-3 for line in lines] == [True] * 4
        assert lines[-1]["kl"] > 1e-4  # so the weights did move

        [weights] = stack.run.glob("weights/*/*")
        model = AutoModelForCausalLM.from_pretrained(SMOL if adapters else weights, dtype="float32")
        with stack.client("vllm") as vllm:
            names = [each["id"] for each in vllm.get("/v1/models").json()["data"]]
            assert len(names) == (5 if adapters else 1)  # the last two versions of each
            if adapters:
                model = PeftModel.from_pretrained(model, weights / "performer")
            name = max(name for name in names if name.endswith("performer") or not adapters)
            request = {
                "model": name,
                "prompt": [504, 3575],
                "logprobs": 0,
                "return_token_ids": True,
            }
            [choice] = vllm.post("/v1/completions", json=request).json()["choices"]
        last = Reply((504, 3575, *choice["token_ids"]), choice["logprobs"]["token_logprobs"], 4)
        assert naive_logprobs(model, last, 1.0).tolist() == pytest.approx(last.logprobs, abs=1e-3)

        stack.services["server"].wait_until_healthy()
        with stack.client("server") as server:
            served = server.get("/api/games").json()["items"]
        with Redis.from_url(stack.services["redis"].url) as redis:
            assert [redis.xlen(key) for key in redis.scan_iter()] == [0]
        token = (stack.run / "token").read_text()
        assert not any(token in log.read_text() for log in tmp_path.glob("*.log"))
    elsewhere = stack.run.rename(tmp_path / "elsewhere")
    assert assert_books_balance(elsewhere, 4, 3 if adapters else 2) == served
    shutil.rmtree(elsewhere)  # gigabytes


def test_any_part_can_be_killed_and_a_second_experiment_follows(tmp_path, corpus, model_of):
    common = [f"model.name={model_of(hidden_size=64, head_dim=32)}", "train.max_staleness=0"]
    first = [f"run.steps={STEPS}", "run.checkpoint_every=3", "train.lr=1e-2"]
    with stack_for(tmp_path, corpus, *common, *first).up() as stack:
        kill_each_part(stack, STEPS)
        play_a_users_game(stack, common)


def kill_each_part(stack, steps):
    seen = {}

    def after(more):
        """Wait for some more updates, and note the games that have finished."""
        goal = len(metrics_of(stack.run)) + more
        wait_until(lambda: len(metrics_of(stack.run)) >= goal, 300)
        with stack.client("server") as server:
            page = server.get("/api/games", params={"status": "finished", "limit": 1000}).json()
        seen.update({game["id"]: game | {"trained_in": []} for game in page["items"]})

    def as_a_person(method, path, **body):
        with stack.client("server") as server:
            headers = {"Authorization": f"Bearer {invite['token']}"}
            answer = server.request(method, f"/api/seat{path}", headers=headers, json=body or None)
        return answer.raise_for_status().json()

    try:
        after(1)
        with stack.client("server") as server:  # a person's game outlasts all that follows
            [invite] = server.post("/api/games", json={"human_players": 1}).json()["invites"]
        as_a_person("POST", "/output", text="Mine.")
        for name in ("server", "trainer", "vllm", "postgres", "redis"):
            after(2)
            stack.services[name].kill()
            time.sleep(2)
            stack.services[name].start()
        after(2)
        stack.services["vllm"].send(signal.SIGSTOP)
        time.sleep(10)
        stack.services["vllm"].send(signal.SIGCONT)
        after(2)
        wait_until(lambda: as_a_person("GET", "")["turn"] == "vote", every=0.5)
        as_a_person("POST", "/vote", choice=1)

        stack.services["trainer"].process.terminate()  # as `docker compose stop` does
        assert stack.wait("trainer") == 0
        saved = max(stack.run.glob("checkpoints/*")).name
        assert saved == f"step-{len(metrics_of(stack.run)):06}" != f"step-{steps:06}"
        stack.services["trainer"].start()
    finally:
        status = stack.wait("trainer", 300)
    assert status == 0
    with stack.client("server") as server:  # vLLM no longer holds the starting model
        tried = server.post("/api/trials", json={"text": "A mill."}).raise_for_status().json()
    assert tried["before"] != tried["after"]
    games = {
        game["id"]: game | {"trained_in": []} for game in assert_books_balance(stack.run, steps, 3)
    }
    assert all(games[number] == game for number, game in seen.items())
    [played] = [game for game in games.values() if game["people"]]
    assert [seat["output"] for seat in played["seats"] if seat["human"]] == ["Mine."]
    assert [vote["human"] for vote in played["votes"]] == [False] * 5 + [True]
    # Anything that the restarted vLLM sampled with the base weights would show here.
    assert max(line["logprob_gap"] for line in metrics_of(stack.run)) < 1e-3


def play_a_users_game(stack, common):
    """It needs adapters, which the first experiment's vLLM would refuse."""
    (configs := stack.folder / "configs").mkdir()
    shutil.copy(PROJECT / "examples/gap_game.py", configs)
    (configs / "mine.py").write_text("def length(document, output): return len(output)")
    own = ["reward.source=configs/gap_game.py:GapGame", "reward.terms=configs/mine.py:length"]
    own += ["model.policies=separate", "model.lora_rank=8", "run.steps=12", IN_FP32]
    stack.edit("runs/second", *common, *own)
    wait_until(lambda: metrics_of(stack.run), 300)
    stack.services["server"].kill()
    stack.services["server"].start()
    assert stack.wait("trainer") == 0
    game = assert_books_balance(stack.run, 12, 3)[0]
    assert game["turns"][0]["terms"]["length"] == len(game["turns"][0]["output"])
    assert max(line["logprob_gap"] for line in metrics_of(stack.run)) < 1e-3
    assert metrics_of(stack.run)[-1]["kl"] > 0
