"""Every imputation method, by name."""

from typing import Any

from ..options import Option
from .bisa import BISA
from .bpca import BPCA
from .cell_blocks import BIBPCA, BIILLS
from .gaussian import AUTO, GAUSSIAN
from .knn import KNN
from .lls import LLS
from .low_values import DOWNSHIFT, MINPROB
from .method import Method
from .mknn import MKNN
from .nmf import NMF
from .simple import MEAN, ZERO
from .sknn import SKNN
from .svd import SVD

METHODS: dict[str, Method[Any]] = {
    method.name: method
    for method in (
        AUTO,
        GAUSSIAN,
        KNN,
        SKNN,
        MKNN,
        SVD,
        BPCA,
        LLS,
        BISA,
        BIBPCA,
        BIILLS,
        NMF,
        DOWNSHIFT,
        MINPROB,
        MEAN,
        ZERO,
    )
}
DEFAULT_METHOD = "auto"


def method_named(name: str) -> Method[Any]:
    return METHODS[Option("method", str, choices=tuple(METHODS)).check(name)]
