"""The same study, however it is written down, gives the same answer in every analysis."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import geneimpute as gi
from tests.studies import censored_study, halves

pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")


def study(seed):
    changes = 2.0 * (np.arange(500)[:, None] < 40) * halves(6)
    frame = pd.DataFrame(censored_study(500, 12, 22, seed, changes))
    frame = frame[frame.notna().sum(axis=1) > 3].add_prefix("s").add_prefix("g", axis=0)
    return frame, pd.Series(np.array(["a", "b"])[halves(6)], frame.columns)


def through(ending):
    def rewrite(frame, folder):
        gi.write(frame, folder / f"study.{ending}")
        return gi.read(folder / f"study.{ending}")

    return rewrite


def same(values):
    return values


def logs(units, factor=1.0, shift=0.0):
    return lambda frame, _: frame * factor + shift, units, lambda values: (values - shift) / factor


# How it is rewritten, the units that are then stated, and the way back to log2.
FORMS = {
    "shifted down": logs(None, shift=-24),
    "shifted up": logs(None, shift=30),
    "ln": logs("ln", np.log(2)),
    "log10": logs("log10", np.log10(2), -7),
    "linear": (lambda frame, _: 2**frame, None, np.log2),
    "small amounts": (lambda frame, _: 2 ** (frame - 40), None, lambda x: np.log2(x) + 40),
    "float32": (lambda frame, _: frame.astype("f4"), None, same),
    "columns reordered": (
        lambda frame, _: frame.sample(frac=1, axis=1, random_state=1),
        None,
        same,
    ),
    "rows reordered": (lambda frame, _: frame.sample(frac=1, random_state=1), None, same),
    **{end: (through(end), None, same) for end in ("csv", "gct", "xlsx", "h5ad", "parquet")},
}


def fills(method, **options):
    return lambda X, labels, units, back: back(gi.impute(X, method, units=units, **options))


def classes(X, labels, units, back):
    found = gi.classify(X, labels, repeats=1, units=units, normalise="log")
    return (found.predict(X) == "a").astype(float)


def subtypes(X, labels, units, back):
    clusters = pd.Series(gi.nmf(X, 2, log=True, units=units).clusters, X.columns)
    return (clusters == clusters["s0"]).astype(float)


def block(X, labels, units, back):
    members = gi.biclusters(X, count=1, method="deletion", units=units)[0].genes
    return pd.Series(X.index.isin(members), X.index, float)


def ranking(X, labels, units, back):
    table = gi.compare(X, ["mean", "halfmin"], 0.1, hide="random", repeats=2, units=units)
    return table.set_index("method")["rank"].astype(float)


AMOUNTS, SCALED = {"linear", "small amounts"}, {"ln", "log10"}
# Each analysis, the largest difference allowed, and the forms that the manual says it takes as
# they are: these work on the scale that they are given.
ANALYSES = {
    "auto": (fills("auto"), 0.05, {"rows reordered"}),
    "gaussian": (fills("gaussian"), 0.05, set()),
    "knn": (fills("knn"), 1e-4, AMOUNTS),
    "svd": (fills("svd", rank=2), 1e-3, AMOUNTS),
    "halfmin": (fills("halfmin"), 1e-4, set()),
    "minprob": (fills("minprob", width=0), 1e-4, set()),
    "normalise": (lambda X, _, units, back: back(gi.normalise(X, units=units)), 1e-4, set()),
    "differential": (
        lambda X, labels, units, _: gi.differential(X, labels, units=units)[["log2fc", "se", "p"]],
        2e-3,
        set(),
    ),
    "rank_genes": (
        lambda X, labels, units, _: pd.Series(
            gi.rank_genes(X, labels, units=units).scores, X.index
        ),
        1e-3,
        AMOUNTS,
    ),
    "classify": (classes, 0, set()),
    "nmf": (subtypes, 0, set()),
    "biclusters": (block, 0, AMOUNTS),
    "compare": (ranking, 0, AMOUNTS),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", ANALYSES)
def test_the_same_study_gives_the_same_answer(name, seed, tmp_path):
    (analyse, tolerance, as_they_are), (X, labels) = ANALYSES[name], study(seed)
    expected = analyse(X, labels, None, same)
    for form in FORMS.keys() - as_they_are:
        rewrite, units, back = FORMS[form]
        found = analyse(rewrite(X, tmp_path), labels, units, back).reindex_like(expected)
        assert_allclose(found, expected, atol=tolerance, err_msg=form)
