"""Every imputation method, by name."""

from typing import Any

from ..options import Option
from .bpca import BPCA
from .cell_blocks import BIBPCA, BIILLS
from .knn import KNN
from .lls import LLS
from .method import Method
from .mknn import MKNN
from .nmf import NMF
from .simple import MEAN, ZERO
from .sknn import SKNN
from .svd import SVD

METHODS: dict[str, Method[Any]] = {
    method.name: method
    for method in (
        KNN,
        SKNN,
        MKNN,
        SVD,
        BPCA,
        LLS,
        BIBPCA,
        BIILLS,
        NMF,
        MEAN,
        ZERO,
    )
}
DEFAULT_METHOD = "mknn"


def method_named(name: str) -> Method[Any]:
    return METHODS[Option("method", str, choices=tuple(METHODS)).check(name)]
