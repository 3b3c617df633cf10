import errno
import json
import os
import re
import shutil
import signal
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import h5py
import psutil
import pytest
from helpers import SHIPPED, STORED, TINY, same, started, weights_in
from PIL import Image

import qlearn
from bench.kills import check_no_row_is_doubled, kill_and_check
from game.sprites import OUR_ASSETS, PIPE
from qlab import errors
from qlab.storage import checkpoint, run_folder
from qlab.training.metrics import read_csv
from qlab.training.supervisor import Supervisor

TRAIN = ["-m", "Train", *TINY]
RESUME = ["-m", "Train", "--resume", "--dir", "run"]
on_posix = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send this signal to one process")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*.*")}


def rows_without_times(folder):
    return [row | {"seconds": 0} for row in read_csv(Path(folder) / "metrics.csv")]


def stored_learner(folder):
    return checkpoint.read_checkpoint(Path(folder), run_folder.read_plan(Path(folder)))["learner"]


@pytest.fixture
def after_frames(monkeypatch):
    """Have something happen once, in the middle of the next run."""

    def arrange(frames, happen):
        record_round = Supervisor.record_round

        def patched(self, *rest):
            record_round(self, *rest)
            if self.learner.frames >= frames:
                monkeypatch.setattr(Supervisor, "record_round", record_round)
                happen()

        monkeypatch.setattr(Supervisor, "record_round", patched)

    return arrange


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_a_run_saves_reports_and_never_replaces_a_model(command, refusal):
    status, output, _ = command(*TRAIN, "--frames", 1000)
    (run,) = Path("runs").iterdir()
    assert status == 0
    assert re.search(r"Skill on fresh games: .* pipes, .* deaths; 95% range", output)
    assert f"-m Run --model {run}" in output
    assert Path("model.h5").read_bytes() == (run / "model.h5").read_bytes()
    assert (run / "script.py").read_bytes() == Path(qlearn.__file__).read_bytes()

    before = contents(run)
    command(*TRAIN, "--frames", 1000, "--seed", 2)
    assert Path("model.h5").read_bytes() == before["model.h5"]
    assert "--resume" in refusal(*TRAIN, "--dir", run)
    assert "would replace" in refusal(*TRAIN, "--dir", ".")
    assert "keeps its settings" in refusal("-m", "Train", "--resume", "--dir", run, "--discount", 0.5)
    assert "Give more" in refusal("-m", "Train", "--resume", "--dir", run, "--frames", 500)
    (run / "metrics.csv").unlink()
    assert "reached its end" in command("-m", "Train", "--resume", "--dir", run)[1]
    assert contents(run) == before

    command("-m", "Train", "--resume", "--dir", run, "--frames", 2000)
    assert read_csv(run / "metrics.csv")[-1]["frames"] >= 2000


@pytest.mark.parametrize(
    "flags", [[], ["--target-every", 7, "--varied-art", 0.2, "--steep-gaps", 0.5, "--youth-frames", 100]]
)
def test_a_stopped_and_resumed_run_ends_as_an_unstopped_one(command, after_frames, flags):
    flags = [*TRAIN, "--frames", 5000, *flags]
    after_frames(3500, ctrl_c)
    assert "Stopped after" in command(*flags, "--dir", "run")[1]
    assert not Path("model.h5").exists()
    assert stored_learner("run")["memory"]

    command(*RESUME)
    command(*flags, "--dir", "unstopped")
    for name in "model.h5", "latest.h5":
        assert same(weights_in(f"run/{name}"), weights_in(f"unstopped/{name}"))
    assert rows_without_times("run") == rows_without_times("unstopped")
    assert not stored_learner("run")["memory"]


@on_posix
@pytest.mark.parametrize("way", ["SIGTERM", "SIGHUP", "closed pipe"])
def test_every_way_of_stopping_saves(refusal, way):
    with started(*TRAIN, "--frames", 50_000, "--dir", "run", "--verbose") as process:
        next(line for line in process.stdout if "STATE explore" in line)
        assert "Another Train" in refusal(*RESUME)
        if way == "closed pipe":
            process.stdout.close()
        else:
            process.send_signal(getattr(signal, way))
            assert "Go on:" in process.stdout.read()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert stored_learner("run")["memory"]
    assert same(weights_in("run"), weights_in("run/latest.h5"))


@on_posix
def test_ctrl_c_while_tensorflow_loads_is_no_success():
    with started("-m", "Eval") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(), process.returncode) == ("", "", 130)


def test_a_run_survives_being_killed(tmp_path):
    kill_and_check(tmp_path, 2, TINY)
    assert not list(tmp_path.rglob(".*.partial"))


def test_a_run_without_its_checkpoint_goes_on_and_keeps_its_record(command):
    command(*TRAIN, "--frames", 1000, "--dir", "run")
    rows, latest = read_csv(Path("run/metrics.csv")), weights_in("run/latest.h5")
    os.remove("run/checkpoint.h5")
    assert "Resuming at frame 1,0" in command(*RESUME, "--frames", 1100)[1]
    assert read_csv(Path("run/metrics.csv"))[: len(rows)] == rows
    assert same(weights_in("run/latest.h5"), latest)  # it is still filling its memory
    check_no_row_is_doubled(Path("run"))


def test_a_stored_run_of_format_1_resumes_whole(command):
    shutil.copytree(STORED / "run-format-1", "run")
    rows, learner = read_csv(Path("run/metrics.csv")), stored_learner("run")
    with h5py.File("run/checkpoint.h5") as file:
        old = json.loads(file["state"][()].tobytes())
        assert same(learner["variables"]["network"], [file[f"online/{index}"] for index in range(10)])
        assert same(learner["variables"]["optimiser"][-2:], [file["means/8"], file["squares/8"]])
    assert len(learner["memory"]) == len(old["memory"]) > 0

    status, output, _ = command(*RESUME, "--frames", old["history"]["frames"] + 200)
    assert (status, "Finished" in output) == (0, True)
    later = read_csv(Path("run/metrics.csv"))
    assert later[: len(rows)] == rows
    assert later[-1]["updates"] > old["updates"] + 45  # it did not wait to fill a memory
    assert weights_in("run/latest.h5")[0].shape == (8, 8, 4, 2)
    assert "Finished" in command(*RESUME, "--frames", old["history"]["frames"] + 400)[1]


def test_a_resumed_run_keeps_its_art_which_may_move(command, refusal):
    shutil.copytree(OUR_ASSETS, "art")
    Image.new("RGB", (52, 320), "red").save(f"art/{PIPE}")
    command(*TRAIN, "--frames", 300, "--dir", "run", "--assets", "art")
    assert "keeps its art" in refusal(*RESUME, "--frames", 600, "--assets", OUR_ASSETS)
    os.rename("art", "moved")
    assert "new place" in refusal(*RESUME, "--frames", 600)
    assert "Finished" in command(*RESUME, "--frames", 600, "--assets", "moved")[1]
    assert run_folder.read_plan(Path("run")).assets == str(Path("moved").resolve())


@pytest.fixture
def room_for(monkeypatch):
    """Let the disk be full for any file above a size."""

    def limit(size):
        def fsync(descriptor):
            if os.fstat(descriptor).st_size > size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fsync)

    return limit


def test_a_full_disk_leaves_the_run_whole(command, refusal, room_for):
    command(*TRAIN, "--frames", 500, "--dir", "run")
    before = contents("run")
    room_for(100_000)
    assert "Cannot write" in refusal(*RESUME, "--frames", 900)
    assert contents("run") | {"settings.json": 0} == before | {"settings.json": 0}


def test_without_room_for_the_memory_the_rest_is_saved(command, after_frames, room_for):
    flags = [*TRAIN, "--parallel-games", 2, "--memory-share", 1, "--observe-frames", 3000]
    command(*flags, "--frames", 3100, "--dir", "measure")
    room_for(os.path.getsize("measure/checkpoint.h5") + 500_000)
    after_frames(3100, ctrl_c)
    status, output, _ = command(*flags, "--dir", "run")
    assert (status, "no room" in output) == (0, True)
    assert stored_learner("run")["counts"][0] >= 3100


def test_a_file_that_is_open_elsewhere_is_written_later(command, monkeypatch):
    replace = Path.replace

    def as_on_windows(self, target):
        if target.name == "metrics.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        status, output, _ = command(*TRAIN, "--frames", 900, "--dir", "run", "--checkpoint-seconds", 0.1)
    assert (status, "metrics.csv is open" in output) == (0, True)
    command(*RESUME)
    assert read_csv(Path("run/metrics.csv"))[-1]["frames"] >= 900


def test_a_diverging_run_keeps_its_checkpoint(command, refusal, monkeypatch):
    command(*TRAIN, "--frames", 500, "--dir", "run")
    before, best = contents("run"), weights_in("run")
    monkeypatch.setattr(qlearn, "falling_pace", lambda *_: 1e30)
    assert "no longer finite" in refusal(*RESUME, "--frames", 3000)
    assert contents("run")["checkpoint.h5"] == before["checkpoint.h5"]
    assert same(weights_in("run"), best)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_training_from_a_model_keeps_its_frames_and_its_skill(command, refusal, after_frames, is_stopped):
    assert "keeps its network" in refusal("-m", "Train", "--model", SHIPPED, "--frames-per-action", 5)
    if is_stopped:
        after_frames(400, ctrl_c)
    command(*TRAIN, "--model", "shipped", "--dir", "run", "--frames", 600, "--learning-rate", 0.01)
    assert qlearn.load_agent("run").vision == qlearn.load_agent(SHIPPED).vision
    assert same(weights_in("run"), weights_in(SHIPPED))
    assert not same(weights_in("run/latest.h5"), weights_in(SHIPPED))


@pytest.mark.parametrize("budget", [("--minutes", 0.001), ("--frames", 100)])
def test_a_run_that_learned_nothing_says_so_and_is_no_ones_bird(command, budget):
    output = command(*TRAIN, *budget)[1]
    assert ("Learned nothing" in output, "Finished" in output) == (True, False)
    assert not list(Path().rglob("model.h5"))
    assert command("-m", "Eval", "--games", 1, "--cap", 1)[1].startswith("The shipped bird")


def test_minutes_start_with_the_call_and_a_suspended_run_is_truly_measured(after_frames, monkeypatch):
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 10**4)
    after_frames(400, lambda: monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 10**5))
    run = qlearn.train(minutes=30, model="shipped", observe_frames=200, batch=4, learning_rate=0.01, seed=1)
    assert run.finished
    assert 400 <= run.metrics[-1]["frames"] < 600
    assert run.tally.pipes > 10


def test_calls_leave_nothing_behind_and_an_interrupt_only_stops(after_frames, monkeypatch):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    threads, learners, learn = threading.active_count(), [], qlearn.Learner.learn
    monkeypatch.setattr(qlearn.Learner, "learn", lambda self, it: (learners.append(weakref.ref(self)), learn(self, it)))
    after_frames(400, ctrl_c)
    runs = [qlearn.train(frames=600, observe_frames=200, batch=4, seed=1) for _ in range(2)]
    assert [run.finished for run in runs] == [False, True]
    assert same(runs[1].agent.network.get_weights(), weights_in(runs[1].folder))
    assert [learner() for learner in learners] == [None, None]
    assert {number: signal.getsignal(number) for number in handlers} == handlers
    assert threading.active_count() <= threads


def test_a_call_refuses_in_the_words_of_the_command_line():
    for options, message in ({"discount": 2}, "--discount"), ({"discont": 0.5}, "no setting"), ({"seed": -1}, "--seed"):
        with pytest.raises(ValueError, match=message):
            qlearn.train(**options)
    assert not os.listdir()


def test_settings_that_need_too_much_memory_are_refused(refusal, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=4e9))
    assert "8.1 GB" in refusal("-m", "Train", "--recipe", "classic", "--memory", 1_000_000)
    assert not os.listdir()


def test_verbose_prints_the_original_line(command):
    flags = ["--recipe", "classic", "--frames", 220, "--explore-frames", 10, "--verbose"]
    pattern = r"TIMESTEP (\d+) / STATE (\w+) / EPSILON \S+ / ACTION [01] / REWARD \S+ / Q_MAX \S+ / Loss \S+"
    steps = dict(re.findall(pattern, command(*TRAIN, *flags)[1]))
    assert list(steps) == [str(step) for step in range(1, 221)]
    assert [steps[step] for step in ("200", "201", "220")] == ["observe", "explore", "train"]


@pytest.mark.parametrize(("recipe", "forecasts"), [("classic", 1), ("paper", 1), ("textbook", 0)])
def test_a_published_recipe_says_once_how_long_it_will_take(command, monkeypatch, recipe, forecasts):
    monkeypatch.setattr("qlab.training.supervisor.SECONDS_TO_FORECAST", 0)
    monkeypatch.setattr("qlab.training.budget.Budget.frames_per_second", lambda *_: 50)
    output = command(*TRAIN, "--recipe", recipe, "--frames", 240, "--observe-frames", 200)[1]
    assert output.count("take 5.6 hours. The recipes textbook and fast") == forecasts


def test_tensorboard_gets_each_row_once(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    command(*TRAIN, "--frames", 900, "--dir", "run", "--tensorboard")
    command(*RESUME, "--frames", 1500)
    steps = [event.step for event in EventAccumulator("run/tensorboard", {"tensors": 0}).Reload().Tensors("loss")]
    assert steps == [row["frames"] for row in read_csv(Path("run/metrics.csv")) if "loss" in row]


def test_a_missing_extra_names_its_install_command(refusal, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert 'pip install ".[tensorboard]"' in refusal(*TRAIN, "--tensorboard")


def test_names_that_are_not_ascii_work_whatever_the_code_page():
    with started(*TRAIN, "--frames", 300, "--dir", "Vögel 鳥", env=os.environ | {"PYTHONIOENCODING": "cp1252"}) as it:
        output, messages = it.communicate()
    assert (it.returncode, messages) == (0, "")
    assert "Training in Vögel 鳥" in output
    assert weights_in("Vögel 鳥")
