"""`differential`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.codes import Missing, without_codes
from ..core.logs import Logs
from ..core.matrix import as_matrix
from ..core.runtime import Progress, running
from ..options import Option
from ..selection.annotations import annotated
from .counts import adjusted, structural_gaps
from .detection import Counts
from .joint import Changes, with_gaps
from .linear import LinearModel, is_list_of_pairs
from .significance import significance
from .variances import moderate, trend_terms

REASONS = (
    "",
    "fewer than two values in the two groups",
    "one group has no value",
    "the batches of one group lack the gene",
    "its values are confounded with batches, pairs or covariates",
)


def differential(
    X: Any,
    groups: Any,
    contrast: Any = None,
    *,
    batches: Any = None,
    pairs: Any = None,
    covariates: Any = None,
    log: bool | None = None,
    gaps: bool = True,
    trend: bool = True,
    missing: Missing = None,
    layer: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Test each gene for a change between two groups, from its values and its gaps.

    Nothing is filled, filtered or normalised. Give the matrix with its gaps: a test on filled
    values finds changes that are not there.

    Parameters
    ----------
    X : array, DataFrame, Table or AnnData
        Genes in rows (AnnData: in columns), with NaN for gaps. Raw intensities or log2 values.
    groups : sequence, Series, mapping or str
        Each sample's group, or the name of a sample annotation. Samples without one are left out.
        All groups help to estimate the noise.
    contrast : pair of groups, or a list of pairs, optional
        ``("treated", "control")`` gives treated less control. With two groups, the default takes
        the first in alphabetical order for the reference.
    batches, pairs : like `groups`, optional
        Each sample's plex, platform or study, and its subject. Each gets an effect of its own.
    covariates : DataFrame, mapping of names to columns, or array, optional
        Numbers to allow for, such as age, with samples in rows.
    log : bool, optional
        Whether to take log2 of the values. By default, if they look like raw intensities.
    gaps : bool, default True
        Count gaps that follow a detection limit (MNAR) as evidence of a low level.
    trend : bool, default True
        Let a gene's prior variance depend on its level and on whether it has gaps. With `gaps` and
        `trend` both off, the test is limma's moderated t.
    missing : number or list of numbers, optional
        Numbers that stand for a gap, as for `impute`.
    layer : str, optional
        The layer of an AnnData object.
    threads : int, optional
        The result is the same for any number.
    progress : callable, optional
        Called with a stage's name, the steps done and the steps in all.

    Returns
    -------
    DataFrame
        A row for each gene, in the input's order: `log2fc`, its standard error `se`, `p`, `q`
        (Benjamini and Hochberg), the statistic `t` and its `df`, the `mean` log2 value, `n_GROUP`
        values for each group, `on_off`, and the `reason` if a gene was not tested. A list of
        contrasts gives one such block after another, and a column `contrast`. `attrs` holds the
        settings and the fitted model.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(25, 2, (500, 1)) + rng.normal(0, 0.3, (500, 8))
    >>> X[:2] = rng.normal(28, 0.3, (2, 8))
    >>> X[0, 4:] += 2
    >>> X[1, 4:] -= 8
    >>> X[X < 22] = np.nan
    >>> table = gi.differential(X, ["control"] * 4 + ["treated"] * 4, ("treated", "control"))
    >>> table.loc[table.q < 0.05, ["n_control", "n_treated", "on_off"]]
       n_control  n_treated  on_off
    0          4          4   False
    1          4          0    True
    """
    gaps, trend = Option("gaps", bool).check(gaps), Option("trend", bool).check(trend)
    matrix = without_codes(as_matrix(X, layer), missing)
    named = {"groups": groups, "batches": batches, "pairs": pairs}
    labels = [annotated(X, given, option) for option, given in named.items()]
    model = LinearModel.of(matrix, labels[0], labels[1], labels[2], covariates)
    contrasts = model.contrasts(contrast)
    if model.samples.size < model.groups.size:
        matrix = replace(matrix, values=matrix.values.take(model.samples, axis=1))
        model = model.compact()
    with running(threads, 0, progress) as run:
        model.check(contrasts, run)
        logs = Logs.of(matrix, log)
        values, absent = logs.values, np.isnan(logs.values)
        members = 1.0 * (model.groups[:, None] == np.arange(len(model.names)))
        sizes = members.sum(axis=0)
        complete = not absent.any()
        seen = np.tile(sizes, (len(values), 1)) if complete else sizes - absent @ members
        sums = (values if complete else np.where(absent, 0, values)) @ members

        fit = model.fit(values, contrasts, run)
        overall = sums.sum(axis=1) / seen.sum(axis=1).clip(1)
        terms = trend_terms(overall, (seen < sizes).any(axis=1), fit.squares > 0) if trend else None
        noise = moderate(fit.squares, fit.freedom, terms)
        structural, found = structural_gaps(values, model) if gaps and not complete else (None, [])

        tables, curves = [], {}
        for pair, estimate, variance in zip(contrasts, fit.estimates, fit.variances, strict=True):
            name, sides = " vs ".join(model.names[at] for at in pair), list(pair[::-1])
            se = np.sqrt(variance * noise.variances)
            changes = Changes(estimate, se, estimate / se, noise.freedom)
            held = seen[:, sides]
            total, empty = held.sum(axis=1), (held == 0).any(axis=1)
            levels = sums[:, sides].sum(axis=1) / np.where(total > 0, total, np.nan)
            if gaps and not complete:
                shifts = np.nan_to_num(estimate / total.clip(1))[:, None] * held[:, ::-1] * [-1, 1]
                counts = Counts(
                    held, np.tile(sizes[sides], (len(held), 1)), levels[:, None] + shifts
                )
                counts = adjusted(counts, absent, structural, model, pair, run)
                changes, curve = with_gaps(
                    changes, counts, levels, noise.variances, empty & (total > 1), run
                )
                curves[name] = curve and {k: np.array(x).tolist() for k, x in vars(curve).items()}
            tested = np.isfinite(changes.log2fc)
            reasons = np.select([tested, total < 2, empty], [0, 1, 2 + gaps], 4)
            columns: dict[str, Any] = {"log2fc": changes.log2fc, "se": changes.se}
            columns |= significance(changes.t, changes.freedom) | {"mean": levels}
            columns |= {
                f"n_{group}": n for group, n in zip(model.names, seen.T.astype(int), strict=True)
            }
            columns |= {"on_off": empty & tested, "reason": np.array(REASONS, object)[reasons]}
            if is_list_of_pairs(contrast):
                columns = {"contrast": name} | columns
            tables.append(pd.DataFrame(columns, matrix.genes))
    table = pd.concat(tables) if len(tables) > 1 else tables[0]
    table.attrs = {
        "contrasts": [[model.names[at] for at in pair] for pair in contrasts],
        "groups": dict(zip(model.names, sizes.astype(int).tolist(), strict=True)),
        "adjusted_for": [*model.factors, *model.covariates],
        "log_offset": logs.offset,
        "gaps": gaps,
        "trend": trend,
        "prior_df": noise.prior_freedom,
        "detection": curves,
        "found_batches": found,
    }
    return table
