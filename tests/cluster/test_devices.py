"""The choice of a device, with mocks, and CUDA against the CPU where there is a GPU."""

import os

import pytest
import torch

from cluster import cases
from fedassay.errors import FedassayError
from fedassay.runs.machine import Machine, choose_device


@pytest.fixture
def offer(monkeypatch):
    """Pretend to have these devices. Returns the list of GPUs made current."""

    def pretend(gpus, mps):
        current = []
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "set_device", current.append)
        monkeypatch.setattr(torch.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.backends, "cudnn", type("cudnn", (), {}))
        monkeypatch.setattr(os, "environ", dict(os.environ))
        return current

    return pretend


@pytest.mark.parametrize(
    ("gpus", "mps", "expected"), [(1, True, "cuda:0"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_takes_cuda_then_mps_then_the_cpu(offer, gpus, mps, expected):
    offer(gpus, mps)
    assert str(choose_device("auto")) == expected
    assert str(choose_device("cpu")) == "cpu"


def test_ranks_take_a_nodes_gpus_in_turn(offer):
    current = offer(2, False)
    devices = [choose_device("auto", rank) for rank in range(5)]
    assert [device.index for device in devices] == [0, 1, 0, 1, 0]
    assert current == devices


@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_a_device_that_is_not_there_is_never_replaced_silently(offer, name):
    offer(0, False)
    with pytest.raises(FedassayError, match=f"offers no {name}"):
        choose_device(name)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_agrees_with_the_cpu(tmp_path, subtests):
    cases.write_data(tmp_path)
    cnn = {"model": {"name": "cnn", "channels": [4, 8]}}
    more = {"cnn": cnn, "cnn with DP": cnn | cases.RECORD_DP}
    for name, changes in (cases.CASES | more).items():
        with subtests.test(name):
            found, expected = (
                cases.tensors(cases.build(tmp_path, changes, machine).run())
                for machine in (Machine(device=choose_device("cuda")), Machine())
            )
            torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-3, equal_nan=True)
