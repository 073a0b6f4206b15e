"""The samples' groups and batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Indexes
from .alignment import labels_by_sample
from .matrix import Matrix

Labels = Iterable[Any] | Mapping[Any, Any] | None
"""One for each sample: by name in a Series or a mapping, and else in their order."""
FOUND = "found"


@dataclass(frozen=True)
class Design:
    """By sample: its column in the user's matrix, and its group and batch, numbered from 0."""

    columns: Indexes
    groups: Indexes | None = None
    batches: Indexes | None = None
    group_names: tuple[str, ...] = ()
    batch_names: tuple[str, ...] = ()
    # Whether the sets of samples that the gaps show are to be taken for batches.
    found_batches: bool = False
    samples: Sequence[Any] | None = None
    # A trial on hidden cells asks nothing that the user's own matrix has settled.
    settled: bool = False

    @classmethod
    def of(cls, matrix: Matrix, groups: Labels = None, batches: Labels = None) -> "Design":
        """A Series or a mapping is matched by sample name; any other sequence by position."""
        group_names, group_numbers = _numbered(groups, matrix, "groups")
        found = isinstance(batches, str) and batches.lower() == FOUND
        batch_names, batch_numbers = _numbered(None if found else batches, matrix, "batches")
        columns = np.arange(matrix.values.shape[1])
        names = group_names, batch_names
        return cls(columns, group_numbers, batch_numbers, *names, found, matrix.samples)

    @property
    def declared(self) -> bool:
        return self.groups is not None or self.batches is not None

    def names(self, samples: Indexes) -> list[str]:
        """Of those samples, in the user's order."""
        names = Matrix(np.empty((0, 0)), samples=self.samples)
        return [names.sample(column) for column in sorted(self.columns[samples].tolist())]

    def take(self, samples: Indexes) -> "Design":
        groups = None if self.groups is None else self.groups[samples]
        batches = None if self.batches is None else self.batches[samples]
        return replace(self, columns=self.columns[samples], groups=groups, batches=batches)


def _numbered(labels: Any, matrix: Matrix, option: str) -> tuple[tuple[str, ...], Indexes | None]:
    """A sample whose label is missing belongs with no other, and has a number past the names."""
    if labels is None:
        return (), None
    # Letters serve too: "AAABBB".
    labels = labels_by_sample(list(labels) if isinstance(labels, str) else labels, matrix, option)
    texts = np.array(
        [f"{label:.15g}" if isinstance(label, float) else str(label) for label in labels]
    )
    # As text, "None" is a name like any other: the untreated group's.
    unknown = np.isin(texts, ["nan", "None", "<NA>"]) & [not isinstance(x, str) for x in labels]
    unknown |= texts == ""
    names = np.unique(texts[~unknown])
    numbers = names.searchsorted(texts)
    numbers[unknown] = names.size + np.arange(np.count_nonzero(unknown))
    return tuple(names.tolist()), numbers
