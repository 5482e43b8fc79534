import pytest

from spyrl_server.config.schema import TrainConfig
from spyrl_server.methods.spy.schedule import Schedule

GATED = {"schedule": "gated", "smoothing": 0, "gate": {"min_updates": 2, "max_updates": 4}}


def phases(accuracies, abstention=0.0, **settings):
    config = TrainConfig(**settings)
    schedule, letters = Schedule.start(config), ""
    for accuracy in accuracies:
        letters += schedule.phase[0]
        schedule = schedule.after(accuracy, abstention, config)
    return letters


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("paired", "jjjj"),
        ("strict", "dpdp"),
        ("joint", "jjjj"),
        ("performing_only", "pppp"),
        ("detection_only", "dddd"),
    ],
)
def test_the_fixed_schedules(schedule, expected):
    assert phases([0.5] * 4, schedule=schedule) == expected


def test_the_gate():
    assert phases([0.9] * 9, **GATED) == "ddppppddp"
    assert phases([0.6] * 9, **GATED) == "ddddppddd"
    assert phases([0.9] * 9, abstention=0.2, **GATED) == "ddddppppd"
    assert phases([0.9] * 9, abstention=0.5, **GATED) == "ddddppddd"


def test_smoothing_starts_at_the_first_observation():
    config = TrainConfig()
    schedule = Schedule.start(config).after(0.8, 0.2, config).after(0.0, 0.0, config)
    assert (schedule.accuracy, schedule.abstention) == pytest.approx((0.76, 0.19))


def test_a_weak_detector_is_trained_first():
    uneven, guard = [0.2, 0.5, 0.5, 0.3, 0.5, 0.5], {"min_detection": 0.4, "smoothing": 0}
    assert phases([1] * 6, head_start=3) == "dddjjj"
    assert phases(uneven, **guard) == "ddjjdj"
    assert phases([1] * 6, head_start=3, schedule="strict") == "dddpdp"
    assert phases(uneven, **guard, schedule="strict") == "ddpddp"
    assert phases([0.9, 0.9, 0.7, 0.9], min_detection=0.8, **GATED) == "ddpd"
    assert phases([0, 0], head_start=3, schedule="joint") == "jj"
