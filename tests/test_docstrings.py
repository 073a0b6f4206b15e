"""Every public name has a docstring whose example runs."""

import doctest
from importlib import import_module

import pytest

import geneimpute as gi
from geneimpute.imputation.table import METHODS
from geneimpute.options import declared_options
from tests.extras import ABSENT

MODULES = [gi] if "sklearn" in ABSENT else [gi, import_module("geneimpute.sklearn")]
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}


class Runner(doctest.DocTestRunner):
    def report_unexpected_exception(self, out, test, example, exc_info):
        raise exc_info[1]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = Runner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(test)
    is_error = isinstance(PUBLIC[name], type) and issubclass(PUBLIC[name], Exception)
    assert PUBLIC[name].__doc__
    assert runner.tries or is_error
    assert not runner.failures


def test_the_help_of_impute_lists_every_method_and_option():
    for method in METHODS.values():
        assert f"`{method.name}`: {method.summary}" in gi.impute.__doc__
        assert all(f"`{name}=" in gi.impute.__doc__ for name in declared_options(method.options))
