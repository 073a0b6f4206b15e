"""What the estimators share: parameters from option declarations, and the turn of the matrix."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from ..core.codes import Codes, Missing
from ..core.intake import intake
from ..core.matrix import Matrix, as_matrix
from ..core.units import Declared
from ..options import declared_options

Init = TypeVar("Init", bound=Callable[..., None])

# An estimator's `score` is a method, so the option of that name goes by another.
_PARAMETER_OF = {"score": "criterion"}


def declaring(declarations: Iterable[type]) -> Callable[[Init], Init]:
    """Give `__init__(self, ..., **options)` a parameter for each declared option that it lacks.

    Each defaults to None, which leaves the value to the chosen method.
    """
    options = dict.fromkeys(name for each in declarations for name in declared_options(each))

    def decorate(init: Init) -> Init:
        *own, _ = signature(init).parameters.values()
        names = [_PARAMETER_OF.get(name, name) for name in options]
        added = [name for name in names if name not in signature(init).parameters]
        whole = signature(init).replace(
            parameters=own + [Parameter(n, Parameter.KEYWORD_ONLY, default=None) for n in added]
        )

        @wraps(init)
        def initialise(self: Any, *arguments: Any, **keywords: Any) -> None:
            whole.bind(self, *arguments, **keywords)
            for name in added:
                setattr(self, name, keywords.pop(name, None))
            init(self, *arguments, **keywords)

        wrapper: Any = initialise
        wrapper.__signature__, wrapper.options = whole, dict(zip(options, names, strict=True))
        return wrapper

    return decorate


class _Transposed(Matrix):
    """Messages speak of the rows and columns that the user gave."""

    def gene(self, row: int) -> str:
        return f"column {row}" if self.genes is None else super().gene(row)

    def sample(self, column: int) -> str:
        return f"row {column}" if self.samples is None else super().sample(column)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Takes samples x genes, with NaN or the numbers `missing` for gaps."""

    units: str | None
    missing: Missing
    _codes: Codes

    def _options(self) -> dict[str, Any]:
        """The declared options that were set."""
        init: Any = next(c.__init__ for c in type(self).__mro__ if hasattr(c.__init__, "options"))  # type: ignore[misc]
        values = {option: getattr(self, name) for option, name in init.options.items()}
        return {option: value for option, value in values.items() if value is not None}

    def _matrix(self, X: Any, reset: bool, fewest_samples: int = 1) -> Matrix:
        """`_as_given`, with NaN for codes. `reset` notes those too, for new samples."""
        matrix = self._as_given(X, reset, fewest_samples)
        if not reset:
            return self._codes.in_new_samples(matrix, self.missing)
        matrix = intake(matrix, self.units, self.missing)
        self._codes = matrix.codes
        return matrix

    def _as_given(self, X: Any, reset: bool, fewest_samples: int = 1) -> Matrix:
        """Genes x samples. `reset` notes the genes; otherwise they are checked against those."""
        values = validate_data(
            self,
            X,
            reset=reset,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=fewest_samples,
        )
        samples = X.index if hasattr(X, "iloc") else None
        genes = getattr(self, "feature_names_in_", None)
        declared = Declared.from_attrs(X.attrs) if hasattr(X, "iloc") else None
        cells = np.ascontiguousarray(values.T)
        return as_matrix(_Transposed(cells, genes, samples, declared=declared))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
