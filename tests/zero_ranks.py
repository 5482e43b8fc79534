"""What each rank of test_zero.py runs: some updates, from a checkpoint if there is one."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import torch.distributed as dist

from spyrl_server.config.settings import load_settings
from spyrl_server.methods.spy.types import SpyRole
from spyrl_trainer.checkpoint import shards
from spyrl_trainer.update.distributed import DistributedLearner
from tests.games import learner_of, made_up_game, only

# One game is too long for a micro-batch, so the ranks have unequal counts. The last minibatch of
# the detection update is one sample, which leaves a rank with nothing.
GAMES = [made_up_game(0, 400), made_up_game(1, 20), made_up_game(2, 20), made_up_game(3, 20)]
BEFORE_SAVING = [
    [only(SpyRole.DETECTOR, GAMES)[0], GAMES[1][3:4]],
    only(SpyRole.PERFORMER, GAMES[:3]),
]
NO_SIGNAL = [[replace(example, advantage=0.0) for example in GAMES[1]]]
AFTER_RESTORING = [NO_SIGNAL, GAMES]


def work(learner, folder, restore=None):
    if restore:
        learner.restore(Path(restore))
    reports = [learner.update(games) for games in (AFTER_RESTORING if restore else BEFORE_SAVING)]
    for name, write in [("checkpoint", learner.save), ("weights", learner.publish)]:
        Path(folder, name).mkdir(parents=True)
        write(Path(folder, name)).result()
    Path(folder, "reports.json").write_text(json.dumps([vars(report) for report in reports]))


if __name__ == "__main__":
    shards._NUMBERS_IN_A_SHARD = 1  # a file for each layer, so that every rank has some
    leave, dist.destroy_process_group = (
        dist.destroy_process_group,
        lambda: None,
    )  # one start for all
    for (name, *overrides), *arguments in json.loads(Path(sys.argv[1]).read_text()):
        team = learner_of(load_settings(name, overrides).config, DistributedLearner)
        if dist.get_rank() == 0:
            work(team, *arguments)
            team.close()
        else:
            team.follow()
    leave()
