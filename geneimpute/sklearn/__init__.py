"""scikit-learn estimators. Samples are rows here, as that ecosystem has them."""

from ..errors import require

require("sklearn", "sklearn")

from .estimators import NMF, GeneSelector, Imputer, TumorClassifier  # noqa: E402

__all__ = ["NMF", "GeneSelector", "Imputer", "TumorClassifier"]
