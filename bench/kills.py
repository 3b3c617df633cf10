"""Kill Train at random moments, and check each time that nothing is broken and little is lost."""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

from bench.common import QLEARN, train
from qlab.storage.checkpoint import read_checkpoint
from qlab.storage.models import read_model
from qlab.storage.run_folder import read_plan
from qlab.training.metrics import read_csv


def kill_and_check(folder: Path, kills: int, flags: list[str], seed: int = 0) -> int:
    """Return how many of the kills fell in the middle of a save."""
    chance = random.Random(seed)
    command = [*QLEARN, "-m", "Train", "--headless", "--dir", ".", "--checkpoint-seconds", "0.1", "--verbose", *flags]
    frames = torn_saves = 0
    for kill in range(kills):
        with subprocess.Popen(command + ["--resume"] * (kill > 0), cwd=folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            process.stdout.readline()  # the folder is set up
            if chance.random() < 0.8:  # the rest fall in the start-up
                process.stdout.readline()
            time.sleep(chance.uniform(0, 1.2))
            assert process.poll() is None, "Train did not resume"
            process.kill()

        torn_saves += any(folder.glob(".*.partial"))
        for model in folder.rglob("*.h5"):
            if model.name != "checkpoint.h5":
                read_model(model)
        if (folder / "checkpoint.h5").exists():
            saved = read_checkpoint(folder, read_plan(folder))["history"]["frames"]
            assert saved >= frames, "a checkpoint went backwards"
            frames = saved
        if (folder / "metrics.csv").exists():
            check_no_row_is_doubled(folder)
    train(folder, "--resume", "--frames", frames + 2_000)
    check_no_row_is_doubled(folder)
    return torn_saves


def check_no_row_is_doubled(folder: Path) -> None:
    frames = [row["frames"] for row in read_csv(folder / "metrics.csv")]
    assert frames == sorted(set(frames)), "a row of the metrics is doubled"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as temporary:
        torn = kill_and_check(Path(temporary), kills, ["--observe-frames", "100"])
    print(f"After each of {kills} kills, {torn} of them in the middle of a save, the run resumed with whole models.")
