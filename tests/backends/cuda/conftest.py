"""A test that takes `gpu` runs twice: on the emulation, and on a card if there is one."""

import pytest

import ftrans
from tests.support.gpus import emulated_or_skip, real_gpus


@pytest.fixture(params=["emulated", pytest.param("card", marks=pytest.mark.gpu)])
def gpu(request):
    gpus = emulated_or_skip() if request.param == "emulated" else real_gpus()
    with gpus as found, ftrans.default_matmul_precision("highest"):
        yield found[0]


@pytest.fixture
def emulated():
    """For tests that count the driver's calls, or make it fail."""
    with emulated_or_skip() as found, ftrans.default_matmul_precision("highest"):
        yield found[0]
