"""Read one label for each sample."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, some_of
from .output import PathLike


def read_labels(path: PathLike, samples: Sequence[str]) -> list[str]:
    """The labels of `samples`, in their order."""
    rows = [line.split("\t") for line in Path(path).read_text().splitlines()]
    labels = {row[0]: row[1] for row in rows if len(row) > 1}
    if unknown := [f"'{name}'" for name in samples if name not in labels]:
        raise InputError(f"{path}: no label for sample {some_of(unknown)}")
    return [labels[name] for name in samples]
