"""Recognise gaps that gather at low values, and fit the chance of being missed."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes
from ..runtime import Runtime
from .rows import Conditional, Detection, Rows

# Gaps count as censored when their predictions are SURE_SHORTFALL sd too low. Spots flagged on
# arrays lean low as well, but show no edge; so a smaller shortfall counts only if the fitted limit
# is sharper than SOFTEST_EDGE sd of the data.
SURE_SHORTFALL = 0.45
SUSPECT_SHORTFALL = 0.2
SOFTEST_EDGE = 1.7
LEAST_SIGNIFICANCE = 4.0
# The likelihood is taken over about this many gaps, and as many observed cells.
SAMPLED_CELLS = 16_000
# In units of the data's central range: how far the columns' limits differ, and the sharpest edge.
LIMIT_SPREAD = 0.05
LEAST_SOFTNESS = 0.002
DROPOUT_RANGE = (0.002, 0.9)


def detect(censored: bool | None, rows: Rows, found: Conditional, run: Runtime) -> Detection | None:
    """A first fit of the chance of being missed, or None if the gaps fall at random."""
    if censored is False or rows.real_gaps.size == 0:
        return None
    shortfall = np.inf if censored else _shortfall(rows, found)
    if shortfall < SUSPECT_SHORTFALL:
        return None
    detection = _first_detection(rows, found, run)
    if shortfall > SURE_SHORTFALL:
        return detection
    sd = np.nanstd(np.clip(rows.values[:: len(rows.values) // 2000 + 1], -1, 1))
    return detection if detection.softness < SOFTEST_EDGE * sd else None


def _shortfall(rows: Rows, found: Conditional) -> float:
    """How far the gaps' predictions lie below the average, in sd of the predictions.

    It is the larger of that within columns and that between them, or 0 if chance could explain it.
    """
    n, m = rows.values.shape
    real = rows.real_gaps
    columns = rows.gap_columns[real]
    within = found.deviations.take(rows.gaps[real]).astype(np.float64)
    column_means = np.zeros(m)
    column_means[columns] = found.fills[real] - within
    between = (column_means - column_means[np.bincount(columns, minlength=m) > 0].mean())[columns]
    # Capping keeps a few wild genes from deciding.
    sd = np.sqrt(np.mean(np.minimum(within**2, 1)) + 0.1 * np.median(found.variances))

    def beyond_chance(deviations: Doubles, lines: Indexes, count: int) -> float:
        sums = np.bincount(lines, deviations, count)
        significant = sums.sum() < -LEAST_SIGNIFICANCE * np.sqrt(count * sums.var())
        return float(-deviations.mean()) if significant else 0.0

    return max(
        beyond_chance(np.clip(within / sd, -3, 3), rows.gap_genes[real], n),
        beyond_chance(between / np.sqrt(sd**2 + np.mean(between**2)), columns, m),
    )


def _first_detection(rows: Rows, found: Conditional, run: Runtime) -> Detection:
    """The best fit to the gaps' uncensored predictions."""
    cells = _Cells.of(rows, found.fills, found.variances, run)
    rate = rows.real_gaps.size / rows.values.size
    limit = np.quantile(cells.values[cells.gaps :], rate / 2)
    detection = Detection(np.full(rows.values.shape[1], limit), 0.05, rate / 4 + DROPOUT_RANGE[0])
    for _ in range(6):
        detection = cells.scoring_step(detection)
    return detection


def improved(detection: Detection, rows: Rows, found: Conditional, run: Runtime) -> Detection:
    assert found.before_tilt is not None
    cells = _Cells.of(rows, found.before_tilt[:, 0], found.before_tilt[:, 1], run)
    return cells.scoring_step(detection)


def chance_missed(
    detection: Detection, columns: Indexes, means: Doubles, variances: Doubles
) -> Doubles:
    from scipy.special import ndtr

    scores = (detection.limit[columns] - means) / np.sqrt(variances + detection.softness**2)
    return detection.dropout + (1 - detection.dropout) * ndtr(scores)


@dataclass(frozen=True)
class _Cells:
    """A weighted sample: first `gaps` gaps with their predictions, then observed values."""

    columns: Indexes
    values: Doubles
    variances: Doubles
    weights: Doubles
    gaps: int

    @classmethod
    def of(cls, rows: Rows, means: Doubles, variances: Doubles, run: Runtime) -> "_Cells":
        rng, values = run.random(4), rows.values
        wanted = max(SAMPLED_CELLS, 40 * values.shape[1])

        def some(count: int) -> Indexes:
            return np.arange(count) if count <= wanted else rng.integers(count, size=wanted)

        gaps, observed = rows.real_gaps[some(rows.real_gaps.size)], some(values.size)
        weights = [rows.real_gaps.size / gaps.size, values.size / observed.size]
        known = (values if rows.unhidden is None else rows.unhidden).take(observed)
        observed, known = observed[~np.isnan(known)], known[~np.isnan(known)]
        return cls(
            np.concatenate([rows.gaps[gaps], observed]) % values.shape[1],
            np.concatenate([means[gaps], known]),
            np.concatenate([variances[gaps], np.zeros(known.size)]),
            np.repeat(weights, [gaps.size, known.size]),
            gaps.size,
        )

    def chances(self, detection: Detection) -> tuple[Doubles, Doubles]:
        """Of being missed, and of what happened."""
        missed = chance_missed(detection, self.columns, self.values, self.variances)
        return missed, np.concatenate([missed[: self.gaps], 1 + 1e-6 - missed[self.gaps :]])

    def objective(self, detection: Detection, happened: Doubles) -> float:
        spread = (detection.limit - detection.limit.mean()) / LIMIT_SPREAD
        return float(self.weights @ np.log(happened) - spread @ spread / 2)

    def scoring_step(self, detection: Detection) -> Detection:
        """One step of Fisher scoring in the limits, log softness and log dropout."""
        limit, softness, dropout = detection.limit, detection.softness, detection.dropout
        m = limit.size
        missed, happened = self.chances(detection)
        widths = np.sqrt(self.variances + softness**2)
        scores = (limit[self.columns] - self.values) / widths
        by_limit = (1 - dropout) * np.exp(-(scores**2) / 2) / (np.sqrt(2 * np.pi) * widths)
        slopes = np.stack(
            [-by_limit * scores * softness**2 / widths, dropout * (1 - missed) / (1 - dropout)]
        )
        pull = self.weights / happened
        pull[self.gaps :] *= -1
        precision = self.weights / (missed * (1 + 1e-6 - missed))

        information = np.zeros((m + 2, m + 2))
        information[:m, :m] = (np.eye(m) - 1 / m) / LIMIT_SPREAD**2
        gradient = np.append(-information[:m, :m] @ limit, slopes @ pull)
        gradient[:m] += np.bincount(self.columns, by_limit * pull, m)
        own = np.bincount(self.columns, precision * by_limit**2, m)
        for row, slope in enumerate(slopes, m):
            shared = np.bincount(self.columns, precision * by_limit * slope, m)
            information[row, :m] = information[:m, row] = shared
        information[m:, m:] = (slopes * precision) @ slopes.T
        information += np.diag(np.append(own, [0, 0]) + 1)
        # A parameter that is pressed against its floor stays out of the step.
        for row, floored in enumerate([softness <= LEAST_SOFTNESS, dropout <= DROPOUT_RANGE[0]], m):
            information[row, row] += 1e12 * (floored and gradient[row] < 0)
        step = np.linalg.solve(information, gradient)

        before = self.objective(detection, happened)
        for length in 0.5 ** np.arange(6) / max(1, *np.abs(step[m:])):
            moved = Detection(
                limit + length * step[:m],
                max(softness * np.exp(length * step[m]), LEAST_SOFTNESS),
                float(np.clip(dropout * np.exp(length * step[m + 1]), *DROPOUT_RANGE)),
            )
            if self.objective(moved, self.chances(moved)[1]) > before:
                return moved
        return detection
