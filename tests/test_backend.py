import os
import platform
import subprocess
import sys

import pytest
from helpers import SHIPPED

ONE_STATE = """
import numpy, qlearn
from qlab.view.flight import Saliency
agent = qlearn.load_agent("shipped")
agent.act(numpy.zeros((80, 80), "uint8"))
Saliency(agent)(agent.state)
"""
CLASSIC_AND_THEN_A_BIRD = """
import sys, numpy, qlearn
qlearn.train(recipe="classic", frames=4, observe_frames=2, dir=sys.argv[1], copy_here=False)
print("TRAINED", flush=True)
qlearn.load_agent("shipped").act(numpy.zeros((80, 80), "uint8"))
"""
pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="this is oneDNN's code for x86")


def onednn_log(program, *arguments):
    laptop = {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.check_output(command, cwd=SHIPPED.parent, env=os.environ | laptop)


def test_one_state_does_not_fall_back_on_onednns_slow_convolution():
    log = onednn_log(ONE_STATE)
    assert b",convolution," in log and b",convolution,ref" not in log


def test_classic_trains_without_fused_dense_layers_and_leaves_them_to_later_calls(tmp_path):
    training, later = onednn_log(CLASSIC_AND_THEN_A_BIRD, tmp_path).split(b"TRAINED")
    assert b",convolution," in training and b",inner_product," not in training
    assert b",inner_product," in later
