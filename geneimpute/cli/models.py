"""Model files on the command line."""

import os
from typing import Any, TypeVar

import click

from ..core.model_file import is_model_file
from ..errors import InputError
from ..imputation.api import fit
from ..imputation.model import Model
from .inputs import Source
from .labels import design_for
from .paths import OUTPUT

Kind = TypeVar("Kind")
_MAKERS = {"Model": "impute", "Factorisation": "nmf", "Programs": "nmf", "Classifier": "classify"}

save_model_flag = click.option(
    "--save-model", type=OUTPUT, metavar="FILE", help="Keep the fitted model, for new samples."
)
include_cohort_flag = click.option(
    "--include-cohort",
    is_flag=True,
    help="With --save-model: also keep the training samples' names, values and scores.",
)


def load_as(path: str, kind: type[Kind]) -> Kind:
    """The model in a file, which must be of this kind."""
    from ..io.models import load

    if not isinstance(model := load(path), kind):
        made, wanted = _MAKERS[type(model).__name__], _MAKERS[kind.__name__]
        raise InputError(f"{path} holds a model from {made}, but this needs one from {wanted}")
    return model


def cohort_model(
    source: Source, path: str, labels: tuple[str | None, str | None], **arguments: Any
) -> Model:
    """The model in `path`, or one fitted to the matrix there, which is read like the input."""
    if not (os.path.isfile(path) and is_model_file(path)):
        cohort = source.read(arguments["threads"], path)
        return fit(cohort, **design_for(cohort, *labels), **arguments)
    model = load_as(path, Model)
    model.refuse_options(groups=labels[0], batches=labels[1], **arguments)
    return model
