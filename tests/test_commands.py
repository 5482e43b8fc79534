import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.processes import (
    SPYRL,
    assert_books_balance,
    free_port,
    metrics_of,
    spyrl,
    started,
    wait_until,
)
from tests.services import Service, need_module


def test_a_run_from_start_to_reopening(arguments, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    result = spyrl("run", *arguments)
    assert re.search(
        r"step 2 of 4 · training the performer · detection accuracy \d+% \(chance 20%\) · "
        r"\d of 3 games useful · \S+ left",
        result.stderr,
    )
    assert "held-out documents, before -> after" in result.stdout
    assert_books_balance(run, 4, 3)
    assert [line["phase"] for line in metrics_of(run)] == ["detection", "performing"] * 2
    assert metrics_of(run)[0]["logprob_gap"] < 1e-4

    refusal = spyrl("run", *arguments, "train.lr=0.5", status=2).stderr
    assert "train.lr was 0.001 and is now 0.5. Use a new run.dir" in refusal
    summary = json.loads(
        spyrl("run", *arguments, "run.steps=6", "run.checkpoint_every=1", "--json").stdout
    )
    games = assert_books_balance(run, 6, 3)
    best = {summary["best"]["evaluation"]["step"]} if summary["best"] else set()
    assert {path.name for path in run.glob("checkpoints/*")} == {
        f"step-{n:06}" for n in {5, 6} | best
    }
    assert [str(path) for path in run.glob("weights/*/*")] == [summary["model"]]
    assert f"spyrl serve {run}" in result.stdout

    moved = run.rename(tmp_path / "moved")
    with started("serve", moved, log=log) as server:
        url, token = wait_until(
            lambda: re.search(r"(http\S+)/#token=(\S+)", log.read_text())
        ).groups()
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}) as http:
            assert http.get("/api/games").json()["items"] == games
            path = "/api/games/{id}".format(
                **http.post("/api/games", json={"document_id": 1, "human_players": 0}).json()
            )
            wait_until(lambda: http.get(path).json()["status"] == "finished")
            assert http.get(path).json()["policy_version"] == 7
        server.terminate()
        assert server.wait(30) == 0


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("game.playres=4", "game.playres: unknown key"),
        ("data.paths=[{tmp}/absent.jsonl]", "absent.jsonl does not exist"),
        ("data.paths=[{tmp}/empty.txt]", "no usable documents"),
        ("data.paths=[]", "no documents"),
        ("data.held_out=0.99999", "all 14 are held out"),
        ("server.port={busy}", "choose another with server.port"),
        ("model.name=nobody/no-such-model", "cannot load the model nobody/no-such-model"),
        ("server.database_url=mysql://me:s3cret@db", "must look like postgresql://"),
        ("game.max_document_tokens=2000", "holds 2,048"),
    ],
)
def test_a_mistake_gets_status_2_and_one_line(arguments, tmp_path, monkeypatch, override, message):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "empty.txt").touch()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        override = override.format(tmp=tmp_path, busy=busy.getsockname()[1])
        offline = override.startswith("model.name")  # the hub's client reads that at its import
        lines = spyrl("run", *arguments, override, status=2, fresh=offline).stderr.splitlines()
    [line] = [each for each in lines if not each.endswith("the documents are the field text.")]
    assert message in line
    assert not (tmp_path / "run" / "config.yaml").exists()  # so the mended command is no change


def test_each_seam_can_be_chosen_by_itself(arguments, tmp_path, postgres, redis):
    """One run goes from SQLite to Postgres, on to Redis and DeepSpeed, and home again."""
    need_module("deepspeed")
    changes = [
        f"server.redis_url={redis.url}",
        f"server.database_url={postgres.url}",
        "train.zero_stage=2",
    ]
    for step, change in enumerate(changes, 1):
        result = spyrl("run", *arguments, change, f"run.steps={2 * step}", "--json")
        assert json.loads(result.stdout)["step"] == 2 * step
        assert_books_balance(tmp_path / "run", 2 * step, 3)


def test_deepspeeds_launcher_starts_the_trainer_on_two_hosts(arguments, tmp_path, monkeypatch):
    """Two launchers, as on two machines that share the run's folder, but both on loopback."""
    need_module("deepspeed")
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    both, hosts = (
        (*arguments, f"server.port={free_port()}", "train.zero_stage=3"),
        tmp_path / "hosts",
    )
    hosts.write_text("first slots=1\nsecond slots=1\n")
    launch = [
        Path(SPYRL).with_name("deepspeed"),
        f"--hostfile={hosts}",
        "--no_ssh",
        "--no_local_rank",
    ]
    launch += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    first, second = (
        Service(
            [*launch, f"--node_rank={n}", "--module", "spyrl_trainer.cli", "train", *both],
            tmp_path / f"{n}.log",
        )
        for n in (0, 1)
    )
    with started("serve", *both, log=tmp_path / "log"), first, second:
        for host in (first, second):
            assert host.process.wait(180) == 0, host.log.read_text()
    assert_books_balance(tmp_path / "run", 4, 3)


def test_the_two_halves_start_in_any_order(arguments, tmp_path):
    both, log = (*arguments, f"server.port={free_port()}"), tmp_path / "log"
    with started("train", *both, log=log) as trainer:
        wait_until(lambda: "Waiting for `spyrl serve`" in log.read_text())
        with started("serve", *both, log=log) as server:
            assert trainer.wait(120) == 0
            assert server.poll() is None
    assert_books_balance(tmp_path / "run", 4, 3)
    assert spyrl("link", tmp_path / "run").stdout in log.read_text()


def test_a_sampler_that_disagrees_with_the_trainer_stops_the_run(arguments, tmp_path):
    # Every update moves the weights, and a high KL does not hold the checkpoints back.
    wild = ("train.lr=0.5", "train.schedule=joint", "run.steps=20", "train.collapse.kl=1e30")
    result = spyrl("run", *arguments, *wild, "run.checkpoint_every=1", status=3)
    step = int(re.search(r"at step (\d+) the players' log-probabilities", result.stderr)[1])
    assert max(tmp_path.glob("run/checkpoints/*")).name == f"step-{step - 1:06}"


def test_reading_something_that_is_no_run(tmp_path):
    assert "is not a run's folder" in spyrl("games", tmp_path, status=2).stderr


def test_help_and_reading_load_no_torch():
    check = "import sys, spyrl; spyrl.open, spyrl.Method; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
    assert "games" in spyrl("--help").stdout


def test_a_report_is_written_through_a_link_or_a_pipe(arguments, tmp_path):
    run, real, pipe = tmp_path / "run", tmp_path / "real.html", tmp_path / "pipe"
    spyrl("run", *arguments, "run.steps=1")
    real.write_text("mine")
    (run / "report.html").symlink_to(real)  # the user has not named this one
    page = Path(spyrl("report", run).stdout.strip()).read_text()
    assert real.read_text() == "mine"

    (tmp_path / "link.html").symlink_to(real)
    spyrl("report", run, "-o", tmp_path / "link.html")
    assert real.read_text() == page

    (tmp_path / "stdout").symlink_to("/dev/stdout")  # if this fails, /dev is not the one to suffer
    assert spyrl("report", run, "-o", tmp_path / "stdout").stdout == page

    os.mkfifo(pipe)
    with started("report", run, "-o", pipe, log=tmp_path / "log"):
        assert subprocess.check_output(["cat", pipe], text=True, timeout=120) == page
    assert pipe.is_fifo()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has 127.0.0.2 on loopback")
def test_an_address_holds_while_its_server_runs(arguments, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    with started("serve", *arguments, "run.steps=1", "server.host=127.0.0.2", log=log) as server:
        page = wait_until(lambda: re.search(r"http://127\.0\.0\.2:\S+\n", log.read_text()))[0]
        assert spyrl("link", run).stdout == page
        spyrl("train", run)
        server.terminate()
        assert server.wait(30) == 0
    assert_books_balance(run, 1, 3)
    assert spyrl("link", run).stdout.startswith("http://127.0.0.1:")
    with started("serve", run, log=tmp_path / "again"):
        wait_until(lambda: "The page is at" in (tmp_path / "again").read_text())
    assert "The page is at http://127.0.0.1:" in (tmp_path / "again").read_text()
