"""The labelled sets, as the factorisation and classification benchmarks prepare them."""

from functools import cache

import numpy as np

from geneimpute.arrays import Doubles
from references.datasets import load_frame, load_labels

FIVE_SETS = ("colon", "golub", "mll_armstrong", "srbct", "sarcoma_nakayama")
# Every labelled set with at least 30 samples.
TWELVE_SETS = (
    *FIVE_SETS,
    *("methyl_christensen", "proteomics_csf", "leukaemia_brunet"),
    *("shipp", "pomeroy", "gravier", "west"),
)
CLIPPED = ("golub", "mll_armstrong")
READY_SCALED = ("methyl_christensen", "shipp", "pomeroy", "gravier", "west")


@cache
def load_labelled(name: str) -> tuple[Doubles, np.ndarray]:
    """log2, less each sample's mean, and the classes. 'leukaemia' is Armstrong's ALL and AML."""
    if name == "leukaemia":
        values, labels = load_labelled("mll_armstrong")
        return np.ascontiguousarray(values[:, labels != "MLL"]), labels[labels != "MLL"]
    frame = load_frame(name)
    values, labels = frame.to_numpy(), load_labels(name)[frame.columns].to_numpy(str)
    if name in CLIPPED:
        values = values.clip(100, 16000)
    if name not in READY_SCALED:
        values = np.log2(np.where(values <= 0, np.nanmin(values[values > 0]), values))
        values -= np.nanmean(values, axis=0)
    return np.ascontiguousarray(values[:, labels != "unknown"]), labels[labels != "unknown"]


def shifted(values: Doubles, genes: int | None = None) -> Doubles:
    """The `genes` of highest variance, or all, each less its minimum."""
    if genes is not None:
        values = values[np.sort(np.argsort(-values.var(axis=1), kind="stable")[:genes])]
    return values - values.min(axis=1, keepdims=True)
