import math
from types import SimpleNamespace

import numpy as np
import pytest

from qlab.evaluation import Tally
from qlab.storage import run_folder
from qlab.training.archive import Archive
from qlab.training.contest import Best, Contest

FRAMES = 100_000


class Network:
    """Its one weight is how often it dies in `FRAMES` frames."""

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = weights


class Imagined(Contest):
    def fly(self, _, frames, is_over):
        (deaths,) = self.learner.agent.network.weights
        for flown in range(100, round(frames) + 100, 100):
            if is_over(tally := Tally(0, deaths * flown // FRAMES, flown)):
                break
        return tally


def winners(tests, best=None):
    network = Network()
    contest = Imagined(SimpleNamespace(agent=SimpleNamespace(network=network)), None, None)
    for deaths, frames in tests:
        network.set_weights([deaths])
        _, best = contest.challenge(best, frames)
        assert network.weights == [deaths]
        yield best.weights[0]


def test_the_best_never_ratchets_down():
    assert set(winners((deaths, FRAMES) for deaths in (0, 3, 8, 15, 23, 33))) == {0}
    assert list(winners((deaths, FRAMES) for deaths in (900, 40, 50, 5, 6, 2))) == [900, 40, 40, 5, 5, 2]


def test_a_late_test_goes_on_until_it_has_something_to_tell():
    class Crowded(Contest):
        def fly(self, _, frames, is_over):
            return next(filter(is_over, [Tally(0, 0, 1_040), Tally(40, 0, 2_400), Tally(80, 0, 3_880)]))

    assert Crowded(None, None, lambda: False).judge(10_000, deadline=math.inf).pipes == 40


def test_a_short_test_does_not_beat_a_long_one():
    assert list(winners([(2, FRAMES), (9, 1_000)])) == [2, 2]


def test_a_lucky_short_record_has_to_fly_on():
    assert list(winners([(90, 1_000), (5, FRAMES)])) == [90, 5]
    assert list(winners([(1, 1_000), (5, FRAMES)])) == [1, 1]


def test_a_tie_goes_to_the_latest_unless_the_best_was_given():
    assert list(winners([(1, 1_000), (2, 1_000)])) == [1, 2]
    assert list(winners([(5, 1_000)], Best([1], was_given=True))) == [1]
    assert list(winners([(5, 1_000)], Best([300], was_given=True))) == [5]


@pytest.mark.parametrize(("megabytes", "count"), [(3.6, 5), (13.4, 4), (70, 0)])
def test_snapshots_are_few_and_span_the_run(tmp_path, megabytes, count):
    archive, weights = Archive(tmp_path), [np.empty(int(megabytes * 1e6), np.uint8)]
    for frames in range(3_000, 300_001, 3_000):
        archive.offer_snapshot(frames, weights)
    kept = sorted(archive.unwritten_snapshots)
    assert len(kept) == count
    assert not kept or (kept[0], kept[-1]) == (3_000, 300_000)
    assert not run_folder.snapshots(tmp_path)
