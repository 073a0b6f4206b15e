"""`impute`, `fit` and `multiple_imputations`."""

from dataclasses import replace
from itertools import islice
from typing import Any, Literal, TypeVar, overload

from ..core.codes import Missing
from ..core.containers import library_of
from ..core.design import Design, Labels
from ..core.intake import intake
from ..core.report import Report
from ..core.runtime import Progress, running
from ..options import Option
from .cautions import refuse_zeros_of_counts, warn_of_cautions
from .gaussian.method import fit_in_memory
from .model import Model
from .named import Genes, named_rows
from .problem import CLIP
from .table import CHUNKED_METHODS, DEFAULT_METHOD, METHODS

Data = TypeVar("Data")
COUNT = Option("count", int, minimum=1, maximum=1000)


@overload
def impute(
    X: Data, method: str = ..., *, return_report: Literal[True], **options: Any
) -> tuple[Data, Report]: ...
@overload
def impute(
    X: Data, method: str = ..., *, return_report: Literal[False] = ..., **options: Any
) -> Data: ...
def impute(
    X: Any,
    method: str = DEFAULT_METHOD,
    *,
    groups: Labels = None,
    batches: Labels = None,
    genes: Genes = None,
    reference: Any = None,
    units: str | None = None,
    missing: Missing = None,
    clip: bool = True,
    layer: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """Fill the gaps of a genes x samples matrix.

    Parameters
    ----------
    X : array, pandas or polars frame, Table, Dask array, or AnnData (samples in rows)
        With NaN for gaps. It is never changed.
    method : str, default "auto"
        One of those under Notes.
    groups : sequence, mapping or str, optional
        Each sample's biological condition, or the name of a sample annotation. auto and gaussian
        use them.
    batches : like `groups`, or "found", optional
        Each sample's platform, plex or study. "found" takes the sets of samples that the gaps
        show, as the default does unless there is a detection limit.
    genes : sequence, optional
        Fill only these: names, row numbers or a mask. The others inform the fills, and keep their
        gaps. auto and gaussian then skip their work for the others.
    reference : matrix or Model, optional
        A cohort to fill from: the same as `fit(reference, ...).transform(X)`.
    units : {"counts", "linear", "log2", "ln", "log10", "proportion"}, optional
        What the values are. By default the file's format says, or else the values.
    missing : number or list of numbers, optional
        Those that mark gaps. By default, codes such as -999 are looked for; [] says there are none.
    clip : bool, default True
        Keep non-negative data non-negative, and data within [0, 1] within it. Values whose `units`
        are stated to be logs have no such bounds, unless they start at zero.
    layer : str, optional
        The AnnData layer to fill in place of X.
    threads : int, optional
        By default, `thread_count()`. The result is the same for any.
    seed : int, default 0
        Of every random choice.
    progress : callable, optional
        Called with (stage, done, total) as the work advances.
    return_report : bool, default False
        Also return a `Report`.
    **options
        The method's, under Notes. None leaves the choice to the data.

    Returns
    -------
    filled
        A new object of the kind given, with its labels. float32 stays float32, and observed values
        come back bit for bit.
    report : Report
        With `return_report`.

    Notes
    -----
    {methods}
    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> gi.impute(np.array([[1, 2, np.nan], [1, 2, 3], [9, 8, 7]]), "knn", k=1)[0]
    array([1., 2., 3.])
    """
    chosen = METHODS.named(method)
    errors = reference is not None and options.pop("standard_errors", False)
    clip = CLIP.check(clip)
    if reference is not None:
        fitting: dict[str, Any] = {"groups": groups, "batches": batches, "clip": clip} | options
        both: dict[str, Any] = {"units": units, "missing": missing, "threads": threads}
        if isinstance(reference, Model):
            reference.refuse_options(method=chosen.name, **fitting)
        else:
            fitting["layer"] = layer if library_of(reference) == "anndata" else None
            reference = fit(reference, method, seed=seed, progress=progress, **fitting, **both)
        asked = {"genes": genes, "layer": layer, "standard_errors": errors, "progress": progress}
        return reference.transform(X, return_report=return_report, **asked, **both)

    settings = chosen.settings(options)
    with running(threads, seed, progress) as run:
        if library_of(X) == "dask" and layer is None:
            from .sources.dask import impute_dask_array

            labels = groups, batches
            results = impute_dask_array(
                X, chosen, settings, labels, genes, units, missing, clip, threads, run
            )
            return results if return_report else results[0]
        matrix = intake(X, units, missing, layer, threads)
        named = named_rows(genes, matrix.genes, len(matrix.values))
        design = Design.of(matrix, groups, batches)
        filled, report = chosen.impute(matrix, design, settings, clip, run, named)
        return (matrix.wrap(filled), report()) if return_report else matrix.wrap(filled)


impute.__doc__ = (impute.__doc__ or "").replace("{methods}", METHODS.described())


def fit(
    X: Any,
    method: str = DEFAULT_METHOD,
    *,
    groups: Labels = None,
    batches: Labels = None,
    units: str | None = None,
    missing: Missing = None,
    clip: bool = True,
    layer: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Fit a method to a cohort, to fill new samples from it now or after `Model.save`.

    Parameters
    ----------
    X : matrix of genes x samples
        The cohort, with or without gaps.
    method, groups, batches, units, missing, clip, layer, threads, seed, progress, **options
        As for `impute`. `Model.transform` takes its own `layer`, `threads` and `progress`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> model = gi.fit(np.array([[1, 2], [1, 2.1], [9, 8]]), "knn", k=1)
    >>> model.transform(np.array([np.nan, 3, 7]))
    array([3., 3., 7.])
    """
    chosen = METHODS.named(method)
    settings, clip = chosen.settings(options), CLIP.check(clip)
    with running(threads, seed, progress) as run:
        matrix = intake(X, units, missing, layer, threads)
        return chosen.fit(matrix, Design.of(matrix, groups, batches), settings, clip, run)


def multiple_imputations(
    X: Data,
    count: int = 5,
    method: str = DEFAULT_METHOD,
    *,
    groups: Labels = None,
    batches: Labels = None,
    units: str | None = None,
    missing: Missing = None,
    clip: bool = True,
    layer: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> list[Data]:
    """Random completions of X, whose fills scatter as far as the true values are uncertain.

    Analyse each, and pool the results by Rubin's rules. The model is fitted once, and a gene's
    gaps are drawn together. A gene or sample with no value gets the same simple estimate in all.

    Parameters
    ----------
    X : matrix of genes x samples
    count : int, default 5
    method : {"auto", "gaussian"}
    groups, batches, units, missing, clip, layer, threads, seed, progress, **options
        As for `impute`.

    Returns
    -------
    list
        `count` matrices of the kind given.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 5))
    >>> X[0, 0] = np.nan
    >>> len({filled[0, 0] for filled in gi.multiple_imputations(X, 3)})
    3
    """
    count, chosen = COUNT.check(count), CHUNKED_METHODS.named(method)
    settings, clip = chosen.settings(options), CLIP.check(clip)
    matrix = intake(X, units, missing, layer, threads)
    completions = []
    with running(threads, seed, progress) as run:
        problem = chosen.problem(matrix, Design.of(matrix, groups, batches), None, run)
        refuse_zeros_of_counts(matrix.codes.numbers, matrix.units, problem.survey)
        settings = replace(settings, standard_errors=True)
        model, values, plan = fit_in_memory(problem, settings, clip, count)
        for fill in islice(model.draws(values, run, plan.survey), count):
            fill = fill.transposed() if plan.transposed else fill
            completions.append(matrix.wrap(fill.values))
            run.tick("drawing", len(completions), count)
    warn_of_cautions(chosen.name, None, matrix, problem.survey, fill)
    return completions
