from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import geneimpute as gi
from geneimpute.imputation.method import Fill, Method
from geneimpute.imputation.table import METHODS
from geneimpute.options import option
from references.datasets import SHARED
from tests.extras import skipping_for_absent_extras

TESTS = Path(__file__).parent


class Module(pytest.Module):
    def collect(self):
        with skipping_for_absent_extras():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    slow = {f"tests/{line}" for line in (TESTS / "slow.txt").read_text().splitlines()}
    for item in items:
        if item.nodeid.partition("[")[0] in slow:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with skipping_for_absent_extras():
        return (yield)


pytest_runtest_setup = pytest_runtest_call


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


@dataclass(frozen=True)
class OracleOptions:
    shift: float = option(0.0, "Added to the true value.")
    fail: bool = option(False, "Raise.")


@pytest.fixture
def oracle(monkeypatch):
    """Adds a method that fills from `oracle.truth`, so its errors are known beforehand."""
    oracle = SimpleNamespace(truth=None, problems=[])

    def fill(problem, options):
        oracle.problems.append(problem)
        if options.fail:
            raise MemoryError("out of room")
        return Fill(oracle.truth + options.shift)

    monkeypatch.setitem(METHODS, "oracle", Method("oracle", "", OracleOptions, fill))
    return oracle
