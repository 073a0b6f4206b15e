"""Every imputation method, by name."""

from typing import Any

from ..core.methods import MethodTable
from ..core.model_file import store_by_name
from .gaussian.method import AUTO, GAUSSIAN
from .method import Method
from .methods.bisa import BISA
from .methods.bpca import BPCA
from .methods.cell_blocks import BIBPCA, BIILLS
from .methods.knn import KNN, SKNN
from .methods.lls import LLS
from .methods.low_values import DOWNSHIFT, HALFMIN, MINPROB, QRILC
from .methods.mknn import MKNN
from .methods.nmf import NMF
from .methods.simple import MEAN, ZERO
from .methods.svd import SVD

METHODS: MethodTable[Method[Any]] = MethodTable(
    [
        *(AUTO, GAUSSIAN, KNN, SKNN, MKNN, SVD, BPCA, LLS, BISA, BIBPCA, BIILLS, NMF),
        *(DOWNSHIFT, MINPROB, QRILC, HALFMIN, MEAN, ZERO),
    ]
)
DEFAULT_METHOD = AUTO.name
# These give standard errors and draws, and fill a matrix in chunks.
CHUNKED_METHODS = MethodTable([AUTO, GAUSSIAN])

store_by_name("Method", Method, METHODS.named)
