import signal
import time
from random import Random

from spyrl_server.config import RewardConfig
from spyrl_trainer.checkpoints import read_state
from tests.processes import assert_books_balance, games_of, metrics_of, spyrl, started, wait_until


def test_kill_9_at_random_moments(arguments, tmp_path):
    run, random, steps = tmp_path / "run", Random(0), 36
    command = ("run", *arguments, f"run.steps={steps}", "run.checkpoint_every=3")
    seen = {}
    for reached in (0, 4, 10, 16, 22):
        with started(*command, log=tmp_path / "log") as process:
            wait_until(lambda: (run / "games.sqlite").exists() and len(metrics_of(run)) >= reached)  # noqa: B023
            time.sleep(random.uniform(0, 0.4))
            assert process.poll() is None
        seen |= {game["id"]: game | {"trained_in": []} for game in games_of(run)}
    spyrl(*command)

    games = assert_books_balance(run, steps, 3)
    kept = {game["id"]: game | {"trained_in": []} for game in games}
    assert len(seen) >= 22 * 3
    assert all(kept[number] == game for number, game in seen.items())
    assert [line["phase"] for line in metrics_of(run)] == ["detection", "performing"] * (steps // 2)

    state = read_state(max(run.glob("checkpoints/step-*")))
    trained = [kept[game] for update in state.history for game in update.games]
    played = [game["document_id"] for game in trained]
    size = len(set(played))
    assert all(len(set(played[n : n + size])) == size for n in range(0, len(played) - size, size))
    baseline, decay = 0.0, RewardConfig().rae_decay
    for game in (kept[game] for update in state.history[1::2] for game in update.games):
        baseline = decay * baseline + (1 - decay) * game["seats"][game["spy"] - 1]["reward"]
    assert abs(state.baselines.spy - baseline) < 1e-12


def test_one_writer_many_readers_and_ctrl_c(arguments, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    command = ("run", *arguments, "run.steps=9999", "run.checkpoint_every=9999")
    with started(*command, log=log) as process:
        wait_until(lambda: metrics_of(run))
        for second in (command, ("serve", *arguments)):
            assert "is in use by another" in spyrl(*second, status=2).stderr
        assert games_of(run)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    steps = len(metrics_of(run))
    assert [read_state(path).step for path in run.glob("checkpoints/*")] == [steps]
    assert "The same command resumes it" in log.read_text()
    assert "Traceback" not in log.read_text()
    assert_books_balance(run, steps, 3)
