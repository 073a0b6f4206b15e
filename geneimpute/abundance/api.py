"""`differential`."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.codes import Missing
from ..core.runtime import Progress, running
from ..errors import OptionError, StudyWarning, renaming_option, warn_caller
from ..options import checked_options
from .contrasts import contrasts_of, labels_in
from .formula import LinearModel, Sheet
from .plan import StudyPlan
from .preparation import LogScale
from .study import Settings, Study
from .summary import cautions, notes, study_facts


def differential(
    X: Any,
    groups: Any = None,
    contrast: Any = None,
    *,
    design: Any = None,
    formula: str | None = None,
    subjects: Any = None,
    batches: Any = None,
    covariates: Any = None,
    pairs: Any = None,
    min_fold_change: float = 1.0,
    units: str | None = None,
    log: bool | None = None,
    gaps: bool = True,
    trend: bool = True,
    equal_variances: bool | None = None,
    missing: Missing = None,
    layer: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Test each gene for a change, from its values and its gaps.

    Give the matrix with its gaps: a test on filled values finds changes that are not there. Give
    counts as they are: their depth is allowed for. Other values are not normalised.

    Parameters
    ----------
    X : array, DataFrame, Table or AnnData
        Genes in rows (AnnData: in columns), with NaN for gaps.
    groups : sequence, Series, mapping or str, optional
        Each sample's group, or the name of a column of `design` or of a sample annotation. It is
        short for the formula ``"~ group"``. Samples without a group are left out, with a warning,
        and so is a group of one sample that no contrast names.
    contrast : pair of groups, str, or a list of those, optional
        ``("treated", "control")`` gives treated less control, and ``("treated", "rest")`` treated
        less the mean of the other groups. A text names a term of the formula, such as
        ``"bait:drug"``, or is a difference such as ``"a - (b + c) / 2"``. A term of several columns
        gets an F-test. With two groups, the default takes the first in alphabetical order, or the
        lower number, for the reference.
    design : DataFrame or mapping of names to columns, optional
        The sample sheet, with a row for each sample.
    formula : str, optional
        The linear model, such as ``"~ bait * drug + plate"``, in the columns of `design` or the
        sample annotations. Its terms are evaluated as Python, so run only formulas that you trust.
    subjects : like `groups`, or False, optional
        The individual from which each sample came, as a random effect: for technical repeats,
        repeated measures, and studies that are wholly or partly paired. False says that the
        samples are independent, though a column of the sheet suggests otherwise.
    batches : like `groups`, or several, optional
        Each sample's plex, platform or study, which gets a term of its own. A sample without a
        label is left out, with a warning.
    covariates : DataFrame, mapping of names to columns, array, or names, optional
        Numbers to allow for, such as age, with samples in rows.
    pairs : optional
        Another name for `subjects`.
    min_fold_change : float, default 1
        Test for a change of more than this factor, such as 1.2, in either direction.
    units : {"counts", "linear", "log2", "ln", "log10", "proportion"}, optional
        What the values are. By default the file's format says, or else the values. The test is
        always on a log2 scale: that of counts per million for counts, and of the odds for
        proportions.
    log : bool, optional
        True is short for ``units="linear"``, and False for ``units="log2"``.
    gaps : bool, default True
        Count gaps that follow a detection limit (MNAR) as evidence of a low level.
    trend : bool, default True
        Let a gene's prior variance depend on its level, and on whether it has gaps.
    equal_variances : bool, optional
        Whether all groups share one variance. By default they do only if `gaps` and `trend` are
        both off, which gives limma's test.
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
        (Benjamini and Hochberg), the statistic `t` or `F` and its `df`, the `mean` log2 value,
        `n_GROUP` values for each group, `on_off`, and the `reason` if a gene was not tested. A list
        of contrasts gives one such block after another, and a column `contrast`. `attrs` holds the
        `units` and why, `notes` on how the design was read, the `samples`' quality, the settings
        and the fitted model.

    Warns
    -----
    StudyWarning
        If samples were left out, seem to need normalising, or fall into batches not given.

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
    given = {"min_fold_change": min_fold_change, "log": log, "gaps": gaps}
    given |= {"trend": trend, "equal_variances": equal_variances}
    settings = checked_options(Settings, given, "differential")
    if pairs is not None and subjects is not None:
        raise OptionError("pairs", "is another name for `subjects`: give only one of them")
    scale, matrix = LogScale.of(X, units, settings.log, missing, layer, threads)
    with running(threads, 0, progress) as run:
        sheet = Sheet.of(matrix, design)
        model = LinearModel.of(sheet, formula, groups, batches, covariates, labels_in(contrast))
        contrasts, listed = contrasts_of(contrast, model)
        with renaming_option("subjects", "subjects" if pairs is None else "pairs"):
            plan = StudyPlan.of(model, contrasts, sheet, subjects if pairs is None else pairs)
        if settings.min_fold_change > 1 and max(map(len, plan.tests)) > 1:
            raise OptionError("min_fold_change", "needs a single change to test, not an F-test")
        study = Study.of(matrix, scale, plan, settings, run)
        tables = study.tables(np.log2(settings.min_fold_change), matrix.genes, run)
        facts = study_facts(study, matrix, run)
    warnings = cautions(study, tables)
    for each, table in zip(contrasts, tables, strict=True) if listed else ():
        table.insert(0, "contrast", each.name)
    table = pd.concat(tables) if len(tables) > 1 else tables[0]
    table.attrs = facts | {
        "units": scale.units.to_dict(),
        "scale": scale.formula,
        "log_offset": scale.offset if scale.units.name == "linear" else None,
        "min_fold_change": settings.min_fold_change,
        "gaps": settings.gaps,
        "trend": settings.trend,
        "equal_variances": settings.pools_variances,
        "notes": notes(study, scale.sentence),
        "warnings": warnings,
    }
    for sentence in warnings:
        warn_caller(StudyWarning(sentence))
    return table
