"""Read a model file of any kind."""

from .._system.files import PathLike
from ..core.model_file import read_model
from ..factor.programs import Programs
from ..factor.result import Factorisation
from ..imputation import migration, table  # noqa: F401  (they register what files hold)
from ..imputation.model import Model
from ..options import Option
from ..selection.classifier import Classifier


def load(path: PathLike, *, max_gb: float = 16.0) -> Model | Factorisation | Programs | Classifier:
    """Read what `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
        A file from the `save` of what `fit`, `nmf`, `programs` or `classify` returned.
    max_gb : float, default 16
        A larger file is refused.

    Returns
    -------
    Model, Factorisation, Programs or Classifier
        It gives the same bytes as the one that was saved.

    Raises
    ------
    InputError
        If the file is no model, or is damaged, inconsistent, too large, or from a newer release.

    Examples
    --------
    >>> import os, tempfile, geneimpute as gi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gi.fit([[1, 3], [4, 6]], "mean").save(os.path.join(folder, "cohort.model"))
    ...     gi.load(os.path.join(folder, "cohort.model"))
    Model(method='mean', genes=2, samples=2)
    """
    model = read_model(path, Option("max_gb", float, above=0).check(max_gb))
    assert isinstance(model, Model | Factorisation | Programs | Classifier)
    return model
