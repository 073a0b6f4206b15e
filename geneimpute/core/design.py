"""The one path for labels: groups, batches, classes and subjects, from whatever the user gave."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Indexes
from ..errors import Note, OptionError, some_of, warn_caller
from .matrix import R_INTEGER_NA, Matrix
from .names import as_text, examples, loose_matches, match_samples

Labels = Iterable[Any] | Mapping[Any, Any] | None
"""One for each sample: by name in a Series or a mapping, and else in their order. Text names a
sample annotation."""
FOUND = "found"
# In any letter case, but for Na, which is sodium. "None" and "-" name untreated groups.
NOT_AVAILABLE = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "?", "'--", "missing"}
    | {"not available", "not applicable", "[not available]", "[not applicable]", str(R_INTEGER_NA)}
)


def is_no_label(label: Any) -> bool:
    text = as_text(label).strip()
    return label is None or (text.lower() in NOT_AVAILABLE and text != "Na")


def labels_of(given: Any, matrix: Matrix, option: str) -> list[Any]:
    """A plain Python value for each sample, or None where it has no label."""
    given = annotation_named(given, matrix, option)
    if not hasattr(given, "__iter__") or getattr(given, "ndim", 1) != 1:
        raise OptionError(option, f"must hold one label for each sample, not be {given!r:.60}")
    if hasattr(given, "keys") and matrix.samples is not None:
        labels = _by_name(given, matrix.samples, option)
    else:
        labels = [label for _, label in given.items()] if hasattr(given, "keys") else list(given)
    if len(labels) != (samples := matrix.values.shape[1]):
        raise OptionError(
            option, f"has {len(labels)} labels for {samples} samples: give one for each column"
        )
    plain = (label.item() if isinstance(label, np.generic) else label for label in labels)
    return [None if is_no_label(label) else label for label in plain]


def annotation_named(given: Any, matrix: Matrix, option: str) -> Any:
    """The sample annotation that a text names, in any letter case. Anything else as it is."""
    if not isinstance(given, str):
        return given
    if not (offered := matrix.sample_notes()):
        raise OptionError(
            option,
            f"must hold one label for each sample: {given!r} could name a sample annotation, but "
            "the matrix has none (AnnData and the result of read_table can)",
        )
    lower = given.lower().removeprefix("!sample_")
    found = [values for name, values in offered if name == given]
    found = found or [values for name, values in offered if name.lower() == lower]
    if len(found) == 1:
        return found[0]
    # The likely ones first: those that sort the samples into a few classes.
    offered.sort(key=lambda note: not 1 < len(set(map(str, note[1]))) < len(note[1]))
    names = some_of([*dict.fromkeys(f"'{name}'" for name, _ in offered)], 12)
    raise OptionError(
        option,
        f"must name one of the sample annotations ({names}), but {given!r} names "
        f"{len(found) or 'none'}",
    )


def _by_name(given: Any, samples: Sequence[Any], option: str) -> list[Any]:
    by_name: dict[str, Any] = {}
    for name, label in given.items():
        if str(by_name.setdefault(as_text(name), label)) != str(label):
            raise OptionError(option, f"has two labels for sample '{name}'")
    names = list(map(as_text, samples))
    pairs = match_samples(names, by_name)
    if unknown := [f"'{name}'" for name in names if name not in pairs]:
        raise OptionError(
            option,
            f"has no label for sample {some_of(unknown)}; its names are like {examples(by_name)}. "
            "Name the labels as the samples are named, or give a plain list in their order",
        )
    for sentence in loose_matches(pairs, "sample"):
        warn_caller(Note(sentence))
    return [by_name[pairs[name]] for name in names]


def numbered(given: Any, matrix: Matrix, option: str) -> tuple[tuple[str, ...], Indexes]:
    """The labels' names, and each sample's place among them.

    A sample without a label belongs with no other, and has a number of its own past the names.
    """
    labels = labels_of(given, matrix, option)
    texts = np.array([f"{x:.15g}" if isinstance(x, float) else str(x) for x in labels])
    unknown = np.array([label is None for label in labels])
    names = np.unique(texts[~unknown])
    numbers = names.searchsorted(texts)
    numbers[unknown] = names.size + np.arange(np.count_nonzero(unknown))
    return tuple(names.tolist()), numbers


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
    # Set for trials on hidden cells, which must not raise BatchOrConditionError again.
    settled: bool = False
    # The values show that the samples are the user's rows, which `columns` then numbers.
    in_rows: bool = False

    @classmethod
    def of(cls, matrix: Matrix, groups: Labels = None, batches: Labels = None) -> "Design":
        found = isinstance(batches, str) and batches.lower() == FOUND
        design = cls(np.arange(matrix.values.shape[1]), found_batches=found, samples=matrix.samples)
        if groups is not None:
            names, numbers = numbered(groups, matrix, "groups")
            design = replace(design, groups=numbers, group_names=names)
        if batches is not None and not found:
            names, numbers = numbered(batches, matrix, "batches")
            design = replace(design, batches=numbers, batch_names=names)
        return design

    @property
    def declared(self) -> bool:
        return self.groups is not None or self.batches is not None

    def names(self, samples: Indexes) -> list[str]:
        """Of those samples, in the user's order."""
        names = Matrix(np.empty((0, 0)), samples=self.samples)
        name = names.gene if self.in_rows else names.sample
        return [name(column) for column in sorted(self.columns[samples].tolist())]

    def take(self, samples: Indexes) -> "Design":
        groups = None if self.groups is None else self.groups[samples]
        batches = None if self.batches is None else self.batches[samples]
        return replace(self, columns=self.columns[samples], groups=groups, batches=batches)
