"""What the estimators share: parameters from option declarations, and the turn of the matrix."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from ..core.codes import Codes, Missing
from ..core.intake import intake
from ..core.matrix import Matrix, as_floats, as_matrix
from ..core.units import Declared
from ..factor.sparse import SparseMatrix, is_sparse, sparse_matrix
from ..options import declared_options

Init = TypeVar("Init", bound=Callable[..., None])

# An estimator's `score` is a method, so the option of that name goes by another.
_PARAMETER_OF = {"score": "criterion"}


def declaring(declarations: Iterable[type]) -> Callable[[Init], Init]:
    """Make `__init__(self, ..., **options)` keep each argument as an attribute of its name.

    It gets a parameter for each declared option that it lacks. Those default to None, which leaves
    the value to the chosen method.
    """
    options = {
        name: _PARAMETER_OF.get(name, name)
        for each in declarations
        for name in declared_options(each)
    }

    def decorate(init: Init) -> Init:
        *own, _ = signature(init).parameters.values()
        added = [name for name in options.values() if name not in signature(init).parameters]
        whole = signature(init).replace(
            parameters=own + [Parameter(n, Parameter.KEYWORD_ONLY, default=None) for n in added]
        )

        @wraps(init)
        def initialise(self: Any, *arguments: Any, **keywords: Any) -> None:
            given = whole.bind(self, *arguments, **keywords)
            given.apply_defaults()
            del given.arguments["self"]
            vars(self).update(given.arguments)

        wrapper: Any = initialise
        wrapper.__signature__, wrapper.options = whole, options
        return wrapper

    return decorate


class _Transposed(Matrix):
    """Messages speak of the rows and columns that the user gave."""

    def gene(self, row: int) -> str:
        return f"column {row}" if self.genes is None else super().gene(row)

    def sample(self, column: int) -> str:
        return f"row {column}" if self.samples is None else super().sample(column)


class _TransposedSparse(_Transposed, SparseMatrix):
    """The same, for sparse values."""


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
        cells, is_frame = X, hasattr(X, "iloc")
        # scikit-learn's check of a frame goes gene by gene, and can take longer than the fit.
        if is_frame and X.ndim == 2 and set(X.dtypes) in ({np.dtype("f8")}, {np.dtype("f4")}):
            cells = X.to_numpy()
        values = check_array(
            cells,
            accept_sparse=["csr", "csc"] if get_tags(self).input_tags.sparse else False,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=fewest_samples,
            estimator=self,
            input_name="X",
        )
        validate_data(self, X, reset=reset, skip_check_array=True)
        if is_sparse(values):
            return _TransposedSparse(sparse_matrix(values.T).values)
        samples = X.index if is_frame else None
        genes = getattr(self, "feature_names_in_", None)
        declared = Declared.from_attrs(X.attrs) if is_frame else None
        turned = as_floats(values.T, genes, samples, self.threads)
        return as_matrix(_Transposed(turned, genes, samples, declared=declared))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
