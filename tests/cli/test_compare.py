import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import geneimpute as gi
from geneimpute.cli import main
from references.datasets import synthetic

X = synthetic(100, 8).round(3)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("s").add_prefix("g", axis=0).to_csv("in.tsv", sep="\t")
    return lambda *flags: CliRunner().invoke(main, ["compare", "in.tsv", *flags])


def test_the_table_is_the_function_s(compare):
    done = compare("--methods", "zero,MEAN", "--rates", "0.1, 0.2", "--seed", "4", "-o", "out.csv")
    assert done.exit_code == 0
    expected = gi.compare(X, ["zero", "mean"], [0.1, 0.2], seed=4)
    assert np.allclose(pd.read_csv("out.csv").nrmse, expected.nrmse, rtol=1e-12)
    assert f"{expected.nrmse[0]:.4f}" in done.stdout.splitlines()[1]


def test_a_sweep_for_all_methods_and_for_one(compare, oracle):
    flags = "--methods oracle,mean --rate 0.1 --sweep shift=1,2 --sweep oracle.fail=on,off -o -"
    oracle.truth = X
    done = compare(*flags.split())
    table = pd.read_csv(io.StringIO(done.stdout), sep="\t")
    assert done.exit_code == 0
    assert list(table.query("param_fail == False").rmse) == pytest.approx([1, 2])
    assert table["rank"].isna().sum() == 2
    assert "oracle (shift=1.0, fail=True) failed: MemoryError: out of room" in done.stderr


def test_the_status_tells_when_every_method_failed(compare, oracle):
    done = compare("--method", "oracle", "--sweep", "fail=true")
    assert done.exit_code == 1
    assert "every method failed" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rates 5%", "--rates must be a number, above 0 and below 1, not '5%'"),
        ("--sweep k", "--sweep must be like k=5,10,20"),
        ("--methods mean --sweep zero.k=1", "'zero', which is not among the methods"),
        ("--methods median", "method must be one of"),
        ("--log", "--log needs values of 0 or more, but gene 'g"),
    ],
)
def test_bad_flags_are_named(compare, flags, message):
    done = compare(*flags.split())
    assert done.exit_code == 2
    assert message in done.stderr
