"""What each rank of test_zero.py runs: some updates, from a checkpoint if there is one."""

import json
import sys
from pathlib import Path

import torch.distributed as dist

from spyrl_server.game.types import Stage
from spyrl_server.records import Phase
from spyrl_server.settings import load_settings
from spyrl_trainer.team import Team
from tests.games import made_up_game, only

# One game is too long for a micro-batch, so the ranks have unequal counts. The last minibatch of
# the detection update is one sample, which leaves a rank with nothing.
GAMES = [made_up_game(0, 400), made_up_game(1, 20), made_up_game(2, 20), made_up_game(3, 20)]
BEFORE_SAVING = [
    (Phase.DETECTION, [only(Stage.DETECTION, GAMES)[0], GAMES[1][3:4]]),
    (Phase.PERFORMING, only(Stage.PERFORMING, GAMES[:3])),
]
AFTER_RESTORING = [(Phase.JOINT, GAMES)]


def work(learner, folder, restore=None):
    if restore:
        learner.restore(Path(restore))
    reports = [
        learner.update(*update) for update in (AFTER_RESTORING if restore else BEFORE_SAVING)
    ]
    for name, write in [("checkpoint", learner.save), ("weights", learner.publish)]:
        Path(folder, name).mkdir(parents=True)
        write(Path(folder, name))
    Path(folder, "reports.json").write_text(json.dumps([vars(report) for report in reports]))


if __name__ == "__main__":
    leave, dist.destroy_process_group = (
        dist.destroy_process_group,
        lambda: None,
    )  # one start for all
    for (name, *overrides), *arguments in json.loads(Path(sys.argv[1]).read_text()):
        team = Team(load_settings(name, overrides).config)
        if dist.get_rank() == 0:
            work(team, *arguments)
            team.close()
        else:
            team.follow()
    leave()
