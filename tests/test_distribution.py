"""Training on two devices gives the weights that one device does."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import assert_close


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distribution")
    command = [sys.executable, "-m", "tests.distribution_worker", folder]
    subprocess.run(command, check=True, cwd=Path(__file__).parent.parent)
    return folder


def weights(path):
    return list(np.load(path.with_suffix(".npz")).values())


def test_two_devices_reach_the_weights_of_one(results):
    untrained, one = weights(results / "untrained"), weights(results / "one")
    assert_close(weights(results / "several"), one)
    # The convolution's bias is the one weight that the normalization may cancel.
    assert sum(np.allclose(*pair, atol=1e-4) for pair in zip(untrained, one, strict=True)) <= 1


@pytest.mark.backends("torch")
def test_the_processes_agree(results):
    assert_close(weights(results / "other_rank"), weights(results / "several"), 0)


@pytest.mark.backends("jax")
def test_no_step_moves_between_devices(results):
    step = (results / "step.hlo").read_text()
    exchanges = re.findall(r"= (.+?) (all-\w+|collective-\w+|reduce-scatter)[-\w]*\(", step)
    assert {kind for _, kind in exchanges} == {"all-reduce"}
    # A gather across devices can also be written as a sum. Its rows would number 8, or 8 * n.
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(result for result, _ in exchanges))
    assert all(int(shape.split(",")[0]) % 8 for shape in shapes), shapes
