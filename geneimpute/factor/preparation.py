"""From the user's matrix to the non-negative one that is factorised, for any samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..arrays import Floats, Mask, highest
from ..core.matrix import Matrix
from ..core.model_file import coarse, expect, expect_array, storable
from ..core.normalisation import AS_GIVEN, Normalisation
from ..core.runtime import Runtime
from ..options import option
from .sparse import refuse_cells, stored

USUAL_GENES = 2000
RULES = "refuse", "centre", "shift", "split", "exp2"
_REMEDY = (
    ": Negative values in data cannot be factorised. Set negatives (--negatives) to 'centre' (keep "
    "what lies above each gene's mean), 'shift' (subtract each gene's minimum), 'split' (separate "
    "up from down) or 'exp2' (undo log2)"
)


@dataclass(frozen=True)
class PreparationOptions:
    log: bool | None = option(
        None,
        "Prepare for subtypes: take logs, unless the values are logs already. Logs of counts allow "
        "for each sample's depth.",
    )
    variable_genes: int | None = option(
        None,
        f"Factorise only so many of the most variable genes; with log, {USUAL_GENES}.",
        minimum=2,
    )
    negatives: str | None = option(
        None,
        "Refuse negative values; or keep what lies above each gene's mean (the default with log), "
        "start each gene at zero, separate up from down, or undo log2.",
        choices=RULES,
    )

    @property
    def rule(self) -> str:
        return self.negatives or ("centre" if self.log else "refuse")

    @property
    def obstacle(self) -> str | None:
        """What of this cannot be done to sparse data, in words."""
        if self.log or self.variable_genes:
            return "log" if self.log else "variable_genes"
        return None if self.rule == "refuse" else f"negatives='{self.rule}'"


@storable("NonNegative")
@dataclass(frozen=True)
class Conversion:
    """The `normalisation`, then any `chosen` genes, and then the `rule` for negative values.

    `floors` holds each gene's lowest training value for `shift`, or its mean for `centre`. Where
    they are some sample's values, new samples and model files get them `rounded`.
    """

    rule: str
    floors: Floats | None = None
    normalisation: Normalisation = AS_GIVEN
    chosen: Mask | None = None
    rounded: Floats | None = None

    @classmethod
    def learn(cls, matrix: Matrix, options: PreparationOptions, run: Runtime) -> "Conversion":
        if matrix.sparse:
            return cls("refuse", normalisation=Normalisation(units=matrix.units))
        normalisation = Normalisation.learn(matrix, "log" if options.log else "none")
        values, chosen, floors = normalisation.apply(matrix, run).values, None, None
        count = options.variable_genes or (USUAL_GENES if options.log else len(values))
        if count < len(values):
            best = highest(np.ma.masked_invalid(values).var(axis=1).filled(-1), count)
            chosen = np.isin(np.arange(len(values)), best)
            values = values[chosen]
        if options.rule == "shift":
            floors = np.nan_to_num(np.fmin.reduce(values, axis=1))
        elif options.rule == "centre":
            floors = np.ma.masked_invalid(values).mean(axis=1).filled(0).astype(values.dtype)
        if floors is None:
            return cls(options.rule, None, normalisation, chosen)
        spreads = np.nan_to_num(np.fmax.reduce(values, axis=1) - floors)
        alone = np.count_nonzero(values == values, axis=1) == 1
        own = alone | (options.rule == "shift")
        rounded = np.where(own, coarse(floors, np.where(alone, np.inf, spreads)), floors)
        return cls(options.rule, floors, normalisation, chosen, rounded.astype(floors.dtype))

    def for_new_samples(self) -> "Conversion":
        return self if self.rounded is None else replace(self, floors=self.rounded)

    def without_cohort(self) -> "Conversion":
        if self.rule == "shift" and self.rounded is None and self.floors is not None:
            # It came from a file of format 1 or 2, which does not say how far each gene spreads.
            rounded = coarse(self.floors, np.ptp(self.floors) / 4).astype(self.floors.dtype)
            return replace(self, floors=rounded, rounded=rounded)
        return self.for_new_samples()

    def check(self, rows: int) -> None:
        """Of one that a model file held, for a W of so many rows."""
        expect(self.rule in RULES, "the rule for negatives")
        expect(rows % (halves := 1 + (self.rule == "split")) == 0, "the rows of W")
        genes = rows // halves
        if self.floors is not None or self.rule in ("shift", "centre"):
            for floors in self.floors, self.for_new_samples().floors:
                expect_array(floors, "the genes' floors", (genes,), np.floating)
        if self.chosen is not None:
            expect_array(self.chosen, "the chosen genes", (None,), np.bool_)
            expect(self.chosen.sum() == genes, "the chosen genes")
        self.normalisation.check(genes if self.chosen is None else self.chosen.size)

    @property
    def obstacle(self) -> str | None:
        """As that of its options."""
        count = None if self.chosen is None else int(self.chosen.sum())
        return PreparationOptions(self.normalisation.name != "none", count, self.rule).obstacle

    def __str__(self) -> str:
        steps = [str(self.normalisation)]
        if self.chosen is not None:
            steps += [f"The {self.chosen.sum():,} most variable genes were kept."]
        steps += ["Only what lies above each gene's mean was used."] * (self.rule == "centre")
        return " ".join(steps)

    def names(self, genes: Sequence[Any] | None) -> Sequence[Any] | None:
        """Of the chosen genes, or their row numbers if they have none."""
        if self.chosen is None:
            return genes
        return [*compress(range(len(self.chosen)) if genes is None else genes, self.chosen)]

    def apply(self, matrix: Matrix, run: Runtime) -> Floats:
        """Gaps stay gaps. `split` gives the positive parts, and under them the negative parts."""
        matrix = self.normalisation.apply(matrix, run)
        if self.chosen is not None:
            matrix = Matrix(matrix.values[self.chosen], self.names(matrix.genes), matrix.samples)
        values = matrix.values
        if self.rule == "split":
            return np.maximum(np.vstack([values, -values]), 0)
        if self.floors is not None:
            too_large = np.abs(values) > np.finfo(values.dtype).max / 2
            refuse_cells(matrix, too_large, ": rescale the matrix")
            return np.maximum(values - self.floors[:, None], 0)
        if self.rule == "exp2":
            too_high = values >= np.finfo(values.dtype).maxexp
            refuse_cells(matrix, too_high, ": negatives='exp2' is for values on a log2 scale")
            return np.exp2(values)
        # A sparse matrix's `extremes` are those of a sample of its values.
        if (stored(values).min(initial=0) if matrix.sparse else matrix.extremes.lowest) < 0:
            refuse_cells(matrix, stored(values) < 0, _REMEDY)
        return values

    def undo(self, model: Floats) -> Floats:
        """A model of what the `rule` gave, on the scale of what it was given."""
        if self.rule == "split":
            return np.subtract(*np.split(model, 2))
        if self.floors is not None:
            return model + self.floors[:, None]
        if self.rule == "exp2":
            with np.errstate(divide="ignore"):
                return np.log2(model)
        return model
