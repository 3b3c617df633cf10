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


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the slow code is oneDNN's for x86")
def test_one_state_does_not_fall_back_on_onednns_slow_convolution():
    laptop = {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    log = subprocess.check_output([sys.executable, "-c", ONE_STATE], cwd=SHIPPED.parent, env=os.environ | laptop)
    assert b",convolution," in log and b",convolution,ref" not in log
