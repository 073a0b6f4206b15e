"""Kinds of gap that real studies have, laid over complete public matrices.

Each scenario takes a matrix on a log2 scale and a generator, and returns the true values, which it
may have shifted, and the cells that are missing.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from geneimpute.arrays import Doubles, Indexes, Mask

from .datasets import load, load_frame

Scenario = Callable[[Doubles, np.random.Generator], tuple[Doubles, Mask]]


def complete_matrix(name: str, genes: int, samples: int, rng: np.random.Generator) -> Doubles:
    """Some complete genes, in their order, and some samples, on a log2 scale."""
    values = load(name)
    if np.nanmin(values) > 0 and np.nanmax(values) > 100:
        values = np.log2(load_frame(name).to_numpy())
    values = values[:, np.sort(rng.permutation(values.shape[1])[:samples])]
    values = values[~np.isnan(values).any(axis=1)]
    return np.ascontiguousarray(values[np.sort(rng.permutation(len(values))[:genes])])


def _batches(samples: int, count: int, rng: np.random.Generator) -> Indexes:
    return rng.permutation(samples) % count


def _faintness(truth: Doubles) -> Doubles:
    """From 1 for the faintest gene to 0 for the brightest."""
    return 1 - truth.mean(axis=1).argsort().argsort() / len(truth)


def platform(
    truth: Doubles, rng: np.random.Generator, share: float = 0.25, by_gene: float = 0.0
) -> tuple[Doubles, Mask]:
    """A third of the samples is 2 lower, give or take `by_gene`, and lacks random genes."""
    second = _batches(truth.shape[1], 3, rng) == 0
    shifts = rng.normal(-2, by_gene, len(truth))
    return truth + np.outer(shifts, second), np.outer(rng.random(len(truth)) < share, second)


def filtered_study(truth: Doubles, rng: np.random.Generator) -> tuple[Doubles, Mask]:
    """Half of the samples come from a study that dropped its faintest 30% of genes."""
    second = _batches(truth.shape[1], 2, rng) == 0
    return truth, np.outer(_faintness(truth[:, second]) > 0.7, second)


def plexes(truth: Doubles, rng: np.random.Generator, size: int = 10) -> tuple[Doubles, Mask]:
    """Faint genes are missed more often, a plex at a time."""
    count = max(truth.shape[1] // size, 2)
    lacking = rng.random((len(truth), count)) < 0.02 + 0.6 * _faintness(truth)[:, None] ** 3
    lacking[lacking.all(axis=1), 0] = False
    return truth, lacking[:, _batches(truth.shape[1], count, rng)]


def three_studies(truth: Doubles, rng: np.random.Generator) -> tuple[Doubles, Mask]:
    """Each study has its own offset and its own list of genes."""
    study = _batches(truth.shape[1], 3, rng)
    lacking = rng.random((len(truth), 3)) < np.array([0.03, 0.15, 0.4])
    lacking[lacking.all(axis=1), 0] = False
    return truth + np.array([0, 1, -1.5])[study], lacking[:, study]


def nothing(truth: Doubles, rng: np.random.Generator) -> tuple[Doubles, Mask]:
    return truth, np.zeros(truth.shape, bool)


def with_random_gaps(scenario: Scenario, rate: float) -> Scenario:
    def lay(truth: Doubles, rng: np.random.Generator) -> tuple[Doubles, Mask]:
        truth, missing = scenario(truth, rng)
        return truth, missing | (rng.random(truth.shape) < rate)

    return lay


def with_limit(scenario: Scenario, rate: float, blur: float = 0.2) -> Scenario:
    """The lowest values are missed too, under a limit that is blurred by `blur` sd."""

    def lay(truth: Doubles, rng: np.random.Generator) -> tuple[Doubles, Mask]:
        truth, missing = scenario(truth, rng)
        signal = truth + rng.normal(0, blur * truth.std(), truth.shape)
        return truth, missing | (signal < np.quantile(signal, rate))

    return lay


def own_limits(truth: Doubles, rng: np.random.Generator) -> tuple[Doubles, Mask]:
    """Each gene loses up to 30% of its lowest values, and genes lie far apart in level."""
    truth = truth + rng.normal(0, 3, (len(truth), 1))
    ranks = truth.argsort(axis=1).argsort(axis=1) / truth.shape[1]
    return truth, ranks < rng.uniform(-0.1, 0.3, (len(truth), 1))


STRUCTURAL: dict[str, Scenario] = {
    "platform": platform,
    "platform, 1% at random": with_random_gaps(platform, 0.01),
    "platform, 10% at random": with_random_gaps(platform, 0.1),
    "platform lacks 3%": with_random_gaps(partial(platform, share=0.03), 0.002),
    "platform lacks 80%": with_random_gaps(partial(platform, share=0.8), 0.002),
    "shift by gene": with_random_gaps(partial(platform, by_gene=1.0), 0.002),
    "filtered study": filtered_study,
    "filtered study, 2% at random": with_random_gaps(filtered_study, 0.02),
    "10-plexes": with_random_gaps(plexes, 0.001),
    "3-plexes, 1% at random": with_random_gaps(partial(plexes, size=3), 0.01),
    "three studies, 1% at random": with_random_gaps(three_studies, 0.01),
}
MIXED: dict[str, Scenario] = {
    "platform, 10% censored": with_limit(platform, 0.1),
    "platform, 25% censored": with_limit(platform, 0.25),
    "10-plexes, 10% censored": with_limit(plexes, 0.1),
    "three studies, 10% censored, 2% at random": with_random_gaps(
        with_limit(three_studies, 0.1), 0.02
    ),
}
CENSORED: dict[str, Scenario] = {
    "10% censored": with_limit(nothing, 0.1),
    "10% censored, 10% at random": with_random_gaps(with_limit(nothing, 0.1), 0.1),
    "a limit for each gene": own_limits,
}
