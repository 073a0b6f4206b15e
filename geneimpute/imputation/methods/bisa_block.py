"""Show the block from which bisa fills one cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ...arrays import Doubles, Indexes
from ...core.codes import Missing
from ...core.intake import intake
from ...core.runtime import running
from ...core.survey import survey
from ...errors import InputError, OptionError
from ..method import Problem
from ..rules import check_fillable
from .bisa import BISA, Annealing


@dataclass(frozen=True)
class FillingBlock:
    """Lines are names, or positions if the matrix has none; the nearest come first.

    fill: the estimate, before it is clipped to the evident range of the data.
    genes, samples: the chain's last block, besides the cell's own gene and sample.
    residue: that block's mean squared residue, with the cell's gene and sample.
    gene_shares, sample_shares: (line, share) for each line that counts towards the fill. The
        anchored form averages over the chain, so these reach beyond the last block.
    """

    fill: float
    genes: list[Any]
    samples: list[Any]
    residue: float
    gene_shares: list[tuple[Any, float]]
    sample_shares: list[tuple[Any, float]]

    @property
    def volume(self) -> int:
        return (len(self.genes) + 1) * (len(self.samples) + 1)


def bisa_block(
    X: Any,
    gene: Any,
    sample: Any,
    *,
    units: str | None = None,
    missing: Missing = None,
    threads: int | None = None,
    seed: int = 0,
    **options: Any,
) -> FillingBlock:
    """The block that `impute(X, "bisa", seed=seed, **options)` finds for one gap.

    Parameters
    ----------
    X : matrix of genes x samples
    gene, sample : name or int
        Of the gap: names if X has them, and otherwise positions.
    units, missing, threads, seed, **options
        As for `impute`.

    Returns
    -------
    FillingBlock

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> X[0, 0] = np.nan
    >>> type(gi.bisa_block(X, 0, 0)).__name__
    'FillingBlock'
    """
    settings = BISA.settings(options)
    matrix = intake(X, units, missing)
    values = matrix.values.astype(np.float64, copy=False)
    row = _position("gene", gene, matrix.genes, values.shape[0])
    column = _position("sample", sample, matrix.samples, values.shape[1])
    if not np.isnan(values[row, column]):
        raise InputError(f"{matrix.cell(row, column)} is observed, so no block fills it")
    no_block = f"no block fills {matrix.cell(row, column)}, which gets a simpler estimate"
    with running(threads, seed) as run:
        found = survey(values, run)
        if not (found.gene_counts[row] and found.sample_counts[column]):
            raise InputError(f"{no_block}: its gene or its sample has no observed value")
        check_fillable(found)
        # As in rules.py, the method does not see the empty genes and samples.
        rows, columns = np.flatnonzero(found.gene_counts), np.flatnonzero(found.sample_counts)
        annealing = Annealing(Problem(values[np.ix_(rows, columns)], run), settings)
        p, q = int(rows.searchsorted(row)), int(columns.searchsorted(column))
        (nearest,) = annealing.nearest(np.array([p]))
        fill, residue, by_gene, by_sample = annealing.annealer.trace(p, q, nearest)
    if np.isnan(fill):
        raise InputError(f"{no_block}: no near gene observes that sample")
    genes, gene_shares = _lines(by_gene, rows, matrix.genes)
    samples, sample_shares = _lines(by_sample, columns, matrix.samples)
    return FillingBlock(fill, genes, samples, residue, gene_shares, sample_shares)


def _position(side: str, wanted: Any, names: Sequence[Any] | None, count: int) -> int:
    if names is None:
        if not isinstance(wanted, Integral) or not 0 <= int(wanted) < count:
            raise OptionError(side, f"must be a position from 0 to {count - 1}, not {wanted!r}")
        return int(wanted)
    places = [place for place, name in enumerate(names) if str(name) == str(wanted)]
    if len(places) != 1:
        raise OptionError(side, f"must name one {side}, but {len(places)} are named '{wanted}'")
    return places[0]


def _lines(
    trace: Doubles, positions: Indexes, names: Sequence[Any] | None
) -> tuple[list[Any], list[tuple[Any, float]]]:
    places = positions[trace[:, 0].astype(np.intp)].tolist()
    lines = places if names is None else [names[place] for place in places]
    facts = list(zip(lines, trace[:, 1].tolist(), trace[:, 2], strict=True))
    return (
        [line for line, _, member in facts if member],
        [(line, share) for line, share, _ in facts if share > 0],
    )
