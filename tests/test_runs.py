import errno
import math
import os
import re
import resource
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
from helpers import SHIPPED, TINY, same, started, weights_in
from PIL import Image

import qlearn
from bench.kills import check_no_row_is_doubled, kill_and_check
from qlab import errors
from qlab.budget import ENDLESS, Budget
from qlab.metrics import Metrics, read_csv

TRAIN = ["-m", "Train", *TINY]
VARIED_GAMES = ["--varied-art", "0.5", "--steep-games", "0.5", "--game-length", "90"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def latest_weights(folder):
    with h5py.File(Path(folder) / "checkpoint.h5") as file:
        return [array[()] for array in file["online"].values()]


def rows_without_times(folder):
    return [row | {"seconds": 0} for row in read_csv(Path(folder) / "metrics.csv")]


def test_a_run_saves_reports_and_never_replaces_a_model(command, refusal):
    status, output, _ = command(*TRAIN, "--frames", 1000)
    (run,) = Path("runs").iterdir()
    assert status == 0
    assert re.search(r"Skill on fresh games: .* pipes, .* deaths", output)
    assert f"-m Run --model {run / 'model.h5'}" in output
    assert Path("model.h5").read_bytes() == (run / "model.h5").read_bytes()

    before = contents(run)
    command(*TRAIN, "--frames", 1000, "--seed", 2)
    assert Path("model.h5").read_bytes() == before["model.h5"]
    assert "--resume" in refusal(*TRAIN, "--dir", run)
    assert "would replace" in refusal(*TRAIN, "--dir", ".")
    assert "keeps its settings" in refusal("-m", "Train", "--resume", "--dir", run, "--discount", 0.5)
    assert "Give more" in refusal("-m", "Train", "--resume", "--dir", run, "--frames", 500)
    assert "reached its end" in command("-m", "Train", "--resume", "--dir", run)[1]
    assert contents(run) == before

    command("-m", "Train", "--resume", "--dir", run, "--frames", 2000)
    assert read_csv(run / "metrics.csv")[-1]["frames"] >= 2000


@pytest.mark.parametrize(
    ("stop", "flags"),
    [
        (signal.SIGINT, []),
        (signal.SIGTERM, ["--target-every", "7", "--train-hidden", *VARIED_GAMES]),
    ],
)
def test_a_stopped_and_resumed_run_ends_as_an_unstopped_one(command, refusal, stop, flags):
    flags = [*TRAIN, "--frames", "9000", "--memory", "1000", *flags]
    with started(*flags, "--dir", "stopped", "--verbose") as process:
        next(line for line in process.stdout if line.startswith("TIMESTEP") and int(line.split()[1]) > 4500)
        assert "Another Train" in refusal("-m", "Train", "--resume", "--dir", "stopped")
        process.send_signal(stop)
        output, messages = process.communicate()
    assert (process.returncode, messages) == (0, "")
    assert "Stopped after" in output
    assert not Path("model.h5").exists()
    size_with_memory = os.path.getsize("stopped/checkpoint.h5")

    command("-m", "Train", "--resume", "--dir", "stopped")
    command(*flags, "--dir", "unstopped")
    assert same(latest_weights("stopped"), latest_weights("unstopped"))
    assert same(weights_in("stopped"), weights_in("unstopped"))
    assert rows_without_times("stopped") == rows_without_times("unstopped")
    assert os.path.getsize("stopped/checkpoint.h5") < size_with_memory


def test_a_network_that_won_at_a_stop_outlives_the_resumed_run(command):
    with started(*TRAIN, "--frames", "3000", "--dir", "run", "--verbose") as process:  # too short for an earlier test
        next(line for line in process.stdout if "STATE explore" in line)
        process.send_signal(signal.SIGINT)
        process.communicate()
    winner = weights_in("run")
    command("-m", "Train", "--resume", "--dir", "run")
    assert not same(weights_in("run"), winner)
    assert same(weights_in("run/model-when-stopped.h5"), winner)


def test_a_run_survives_being_killed(tmp_path):
    kill_and_check(tmp_path, 3, TINY)
    assert not list(tmp_path.glob(".*.partial"))


def test_a_stored_run_of_format_1_resumes(command):
    shutil.copytree(Path(__file__).parent / "stored" / "run-format-1", "run")
    rows = read_csv(Path("run/metrics.csv"))
    status, output, _ = command("-m", "Train", "--resume", "--dir", "run", "--frames", int(rows[-1]["frames"]) + 1000)
    assert (status, "Finished" in output) == (0, True)
    assert read_csv(Path("run/metrics.csv"))[: len(rows)] == rows
    check_no_row_is_doubled(Path("run"))


def test_a_full_disk_leaves_the_checkpoint_whole(command):
    command(*TRAIN, "--frames", 500, "--dir", "run")
    before = contents("run")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with started("-m", "Train", "--resume", "--dir", "run", "--frames", "900", preexec_fn=limit_file_size) as process:
        message = process.communicate()[1]
    assert process.returncode == 2
    assert message.startswith("Error: Cannot write")
    after = contents("run")
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in ("checkpoint.h5", "model.h5"))


def test_a_folder_that_cannot_be_written_is_found_first(refusal):
    Path("file").touch()
    assert os.strerror(errno.ENOTDIR) in refusal(*TRAIN, "--dir", "file/run")


def test_a_diverging_run_keeps_its_checkpoint(command, refusal, monkeypatch):
    command(*TRAIN, "--frames", 500, "--dir", "run")
    before = contents("run")
    monkeypatch.setattr(qlearn.Learner, "rate_share", lambda *_: 1e30)
    assert "no longer finite" in refusal("-m", "Train", "--resume", "--dir", "run", "--frames", 3000)
    assert all(contents("run")[name] == before[name] for name in ("checkpoint.h5", "model.h5"))


def test_training_from_a_model_keeps_its_design_and_does_not_lose_its_skill(command, refusal):
    assert "keeps its network" in refusal("-m", "Train", "--model", SHIPPED, "--width", 0.5)
    flags = ["--recipe", "classic", "--adam-rate", 0.1, "--observe-frames", 10, "--frames", 40, "--seed", 1]
    command("-m", "Train", "--model", SHIPPED, "--dir", "run", *flags)
    assert qlearn.load_agent("run").design == qlearn.load_agent(SHIPPED).design
    assert same(weights_in("run"), weights_in(SHIPPED))


def test_minutes_end_a_run(command):
    assert "Finished" in command(*TRAIN, "--minutes", 0.01)[1]


def test_verbose_prints_the_original_line(command):
    flags = ["--recipe", "classic", "--frames", 220, "--explore-frames", 10, "--verbose"]
    pattern = r"TIMESTEP (\d+) / STATE (\w+) / EPSILON \S+ / ACTION [01] / REWARD \S+ / Q_MAX \S+ / Loss \S+"
    steps = dict(re.findall(pattern, command(*TRAIN, *flags)[1]))
    assert list(steps) == [str(step) for step in range(1, 221)]
    assert [steps[step] for step in ("200", "201", "220")] == ["observe", "explore", "train"]


def test_metrics_stay_small_over_a_very_long_run():
    metrics = Metrics()
    for frames in range(0, 10**9, 10**4):
        if metrics.row_is_due(frames):
            metrics.end_row(frames, 0, 0)
    assert len(metrics.rows) < 3000


def test_report_compares_runs_and_keeps_names_as_text(command):
    names = ["_a <b>&$x^$", "second"]
    command(*TRAIN, "--frames", 900, "--dir", names[0])
    command(*TRAIN, "--frames", 100, "--dir", names[1], "--recipe", "paper")
    assert command("-m", "Report", "--dir", *names)[0] == 0
    page = Path(names[0], "report.html").read_text()
    assert "<b>" not in page
    assert "_a &lt;b&gt;&amp;" in page
    assert page.count('src="data:image/png') == page.count("<img") == len(list(Path(names[0]).glob("*.png"))) == 7


def test_tensorboard_gets_each_row_once(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    command(*TRAIN, "--frames", 900, "--dir", "run", "--tensorboard")
    command("-m", "Train", "--resume", "--dir", "run", "--frames", 1500)
    steps = [event.step for event in EventAccumulator("run/tensorboard", {"tensors": 0}).Reload().Tensors("loss")]
    assert steps == [row["frames"] for row in read_csv(Path("run/metrics.csv")) if "loss" in row]


def test_a_missing_extra_names_its_install_command(refusal, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert 'pip install ".[report]"' in refusal("-m", "Report")
    assert 'pip install ".[tensorboard]"' in refusal(*TRAIN, "--tensorboard")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-m Fly", "invalid choice"),
        ("-m Run --modle x", "--modle"),
        ("-m Run --resume", "does not apply"),
        ("-m Train --discount 2", "--discount"),
        ("-m Train --minutes nan", "--minutes"),
        ("-m Train --resume", "no run"),
        ("-m Eval --games 0", "--games"),
        ("-m Run --record model.h5", ".gif"),
        ("-m Run --record nowhere/a.gif", "no folder"),
        ("-m Play", "needs a window"),
        ("-m Report --dir .", "holds no run"),
    ],
)
def test_mistakes_leave_nothing_behind(refusal, flags, message):
    assert message in refusal(*flags.split())
    assert not os.listdir()


def test_help_does_not_load_tensorflow():
    with started("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        output, imports = process.communicate()
    assert "--discount" in output
    assert "numpy" in imports
    assert "tensorflow" not in imports


def test_run_without_a_display_goes_on_and_records(command):
    status, output, _ = command("-m", "RUN", "--frames", 120, "--seed", 1, "--record", "flight.gif")
    assert status == 0
    assert f"Playing {SHIPPED}" in output
    assert "no display" in output
    assert "Best score in 120 frames: 2" in output
    with Image.open("flight.gif") as gif:
        assert (gif.n_frames, gif.size) == (60, (640, 512))


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(10**6, "5.0 hours left"), (10**8, "23.1 days left"), (ENDLESS, "16.1 hours of exploring left")],
)
def test_the_time_left_goes_by_the_speed_of_learning(monkeypatch, budget, expected):
    now = 0
    monkeypatch.setattr("qlab.budget.time", SimpleNamespace(monotonic=lambda: now))
    clock = Budget(budget, math.inf, 0)
    clock.measure_speed(0, is_learning=False)
    for now in 1, 2, 3:
        clock.measure_speed(frames := 100_000 + 50 * now, is_learning=True)
    assert clock.time_left(frames, exploring_ends=3_000_000) == expected
    assert clock.time_left(budget, exploring_ends=3_000_000) == "last tests"
