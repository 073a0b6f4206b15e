import pytest

import geneimpute as gi
from benchmarks.datasets import SHARED


@pytest.fixture(params=gi.instruction_sets())
def isa(request):
    """Runs the test once on each instruction set that this machine has."""
    with gi.use_instruction_set(request.param):
        yield request.param


@pytest.fixture
def shared():
    """The folder of third-party data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip(f"the public data is not at {SHARED}")
    return SHARED
