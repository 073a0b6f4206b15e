"""scikit-learn estimators. Samples are rows here, as that ecosystem has them."""

from ..errors import require

require("sklearn", "sklearn")

from .factorisation import NMF  # noqa: E402
from .imputation import Imputer  # noqa: E402
from .selection import GeneSelector, TumorClassifier  # noqa: E402

__all__ = ["NMF", "GeneSelector", "Imputer", "TumorClassifier"]
