"""What the formats that store typed arrays share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError, MissingExtraError
from ..matrix import as_floats
from .options import ReadOptions, chosen_columns
from .table import Annotation, Annotations, Table


def typed_table(
    values: Any,
    genes: Sequence[Any],
    samples: Sequence[Any],
    annotations: Annotations,
    options: ReadOptions,
) -> Table:
    """A table whose samples the user may narrow; those left out become annotations."""
    values = as_floats(values, genes, samples)
    names = [str(name) for name in samples]
    chosen = chosen_columns(replace(options, id_column=None), names)
    everything = range(len(names))
    kept = sorted((chosen.data or set(everything)) - chosen.annotations)
    if len(kept) < len(names):
        others = sorted(set(everything).difference(kept))
        annotations = replace(
            annotations,
            genes=(*annotations.genes, *(Annotation(names[at], values[:, at]) for at in others)),
            samples=tuple(
                Annotation(note.name, [note.values[at] for at in kept])
                for note in annotations.samples
            ),
        )
        values, samples = np.ascontiguousarray(values[:, kept]), [samples[at] for at in kept]
    return Table(values, genes, samples, annotations=annotations)


@contextmanager
def damage_in(kind: str) -> Iterator[None]:
    """Libraries raise errors of every class for a damaged file."""
    try:
        yield
    except (InputError, MemoryError, MissingExtraError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"the file is cut off, damaged or not {kind} ({reason})") from error
