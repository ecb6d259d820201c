import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fastppr

HERE = Path(__file__).parent


def torchrun(script):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", "--nproc-per-node=3", script]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | loopback, timeout=900
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_three_ranks_equal_one_process_and_report_disagreement():
    assert torchrun(HERE / "ranks.py").count("passed") == 3


def test_the_ddp_example_learns():
    assert float(torchrun(HERE.parents[1] / "examples" / "appnp_ddp.py").split()[-1]) > 0.75


def test_without_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        fastppr.distributed.appnp(torch.ones(2, 1), fastppr.Graph([[0], [1]]))
