"""scikit-learn estimators. Samples are rows here, as that ecosystem has them."""

from ..errors import require

require("sklearn", "sklearn")
