import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import ORIGINAL, SHARED

import qlearn

# Tests run side by side, where TensorFlow's waiting threads only take the other core.
os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")

# Under `nohup` or `&` these are ignored, and the commands that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def original():
    if not ORIGINAL.is_dir():
        pytest.skip("the original's reference data is not in ../shared/original")
    return ORIGINAL


@pytest.fixture
def forks():
    if not (SHARED / "forks").is_dir():
        pytest.skip("the files of other projects are not in ../shared/forks")
    return SHARED / "forks"


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process, which has TensorFlow loaded already. Gives status, output and errors."""

    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["qlearn.py", *map(str, flags)])
        try:
            qlearn.main()
            status = 0
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(command):
    """Run a command that is a mistake of the user's, and give its message."""

    def run(*flags):
        status, _, errors = command(*flags)
        assert status == 2
        assert 1 <= len(errors.splitlines()) <= 2
        return errors

    return run


@pytest.fixture
def display(monkeypatch):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("driving the real window needs Xvfb and xdotool")
    reading, writing = os.pipe()
    arguments = ["Xvfb", "-displayfd", str(writing), "-screen", "0", "1400x1100x24", "-noreset"]
    with subprocess.Popen(arguments, pass_fds=[writing], stderr=subprocess.DEVNULL) as server:
        os.close(writing)
        with open(reading) as pipe:
            monkeypatch.setenv("DISPLAY", f":{pipe.readline().strip()}")
        yield
        server.terminate()
