"""The model file: a zip of model.json and NumPy arrays. docs/models.md describes the format.

Only classes marked `storable` are built, field by field, so loading runs no code from the file.
Their tags and fields are the format: a change to either needs a new version and a migration.
A field that a later format added has a default, which stands in for it in older files.
"""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from math import isfinite, prod
from typing import Any, TypeVar

import numpy as np

from .._system.files import PathLike, atomic
from .._version import __version__
from ..errors import InputError, OptionError

FORMAT, FORMAT_VERSION = "geneimpute model", 3
INDEX = "model.json"

# A number that is rounded for sharing keeps about so many steps from zero, or across its range.
COARSE_STEPS = 32

Migration = Callable[[dict[str, Any]], Any]
Stored = TypeVar("Stored", bound=type)
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
_NAMED: dict[str, tuple[type, Callable[[str], Any]]] = {}
_MIGRATIONS: dict[str, tuple[int, Migration]] = {}


def storable(tag: str) -> Callable[[Stored], Stored]:
    """Let a dataclass into model files, where `tag` stands for it."""

    def register(kind: Stored) -> Stored:
        assert _CLASSES.setdefault(tag, kind) is kind, f"{tag} is taken"
        _TAGS[kind] = tag
        return kind

    return register


def stored_as(name: str, default: Any) -> Any:
    """A field that goes by another name in files."""
    return field(default=default, metadata={"stored_as": name})


def _stored_names(kind: Any) -> dict[str, str]:
    """Each field's name, by its name in files."""
    return {each.metadata.get("stored_as", each.name): each.name for each in fields(kind)}


def store_by_name(tag: str, kind: type, find: Callable[[str], Any]) -> None:
    """Store only the `name` of such objects, which `find` turns back into one."""
    _NAMED[tag] = kind, find


def migration(tag: str, before: int) -> Callable[[Migration], Migration]:
    """In files of a format `before` that one, the function is given such an object's fields."""

    def register(function: Migration) -> Migration:
        _MIGRATIONS[tag] = before, function
        return function

    return register


def coarse(values: Any, spread: Any = np.inf, how: Callable[[Any], Any] = np.rint) -> Any:
    """Rounded for a file, where they would be some sample's own. Round numbers stay as they are.

    The step is 1, 2 or 5 times a power of ten, and a small share of their size or their `spread`.
    """
    most = np.minimum(np.abs(values), spread) / COARSE_STEPS
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        power = 10.0 ** np.floor(np.log10(most))
        step = power * np.select([most >= 5 * power, most >= 2 * power], [5, 2], 1)
        return np.where(step > 0, how(values / step) * step, values)


class InconsistentError(ValueError):
    """A part of a file does not fit the others."""


def expect(holds: Any, part: str) -> None:
    if not holds:
        raise InconsistentError(part)


def expect_array(
    array: Any, part: str, shape: tuple[int | None, ...], kind: Any, above: float | None = None
) -> None:
    """Finite, and of that shape, where None is any length, and of that type, as kernels trust."""
    expect(isinstance(array, np.ndarray) and array.ndim == len(shape), part)
    expect(all(wanted in (None, own) for wanted, own in zip(shape, array.shape, strict=True)), part)
    expect(np.issubdtype(array.dtype, kind) and array.dtype != np.float16, part)
    expect(array.dtype.kind != "f" or np.isfinite(array).all(), part)
    expect(above is None or not array.size or array.min() > above, part)


def expect_rows(rows: Any, part: str, count: int, ndim: int = 1) -> None:
    """Places among so many."""
    expect_array(rows, part, (None,) * ndim, np.integer, above=-1)
    expect(rows.max(initial=-1) < count, part)


class Saveable:
    def check(self) -> None:
        """Raise InconsistentError unless the parts that a file held fit each other."""
        raise NotImplementedError

    def without_cohort(self) -> "Saveable":
        """What `save` writes by default: the model less all that tells of a training sample.

        A model that cannot work without such things raises OptionError for `include_cohort`.
        """
        return self

    def save(self, path: PathLike, include_cohort: bool = False) -> None:
        """Write a model file, whole or not at all, which `geneimpute.load` reads back.

        Parameters
        ----------
        path : str or path
            By custom it ends in .model. docs/models.md says what of the training data it holds.
        include_cohort : bool
            Also keep the training samples' names, values and scores. Do not pass such a file on.
        """
        arrays: list[np.ndarray] = []
        index = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
        text = json.dumps(
            index | {"model": _encoded(self, arrays, include_cohort)}, allow_nan=False
        )
        with atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
            # Without a date, the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(INDEX), text)
            for number, array in enumerate(arrays):
                with archive.open(
                    zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True
                ) as member:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _encoded(value: Any, arrays: list[np.ndarray], whole: bool) -> Any:
    """JSON holds plain values and lists as they are, and all else as an object of one key.

    Unless it is to be `whole`, each part that has a `without_cohort` is stored as that gives it.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if tag := next((tag for tag, (kind, _) in _NAMED.items() if isinstance(value, kind)), None):
        return {tag: value.name}
    if tag := _TAGS.get(type(value)):
        if not whole and hasattr(value, "without_cohort"):
            value = value.without_cohort()
        names = _stored_names(value).items()
        return {tag: {key: _encoded(getattr(value, name), arrays, whole) for key, name in names}}
    if isinstance(value, Mapping):
        return {"dict": [_encoded(list(item), arrays, whole) for item in value.items()]}
    if not hasattr(value, "__iter__"):
        return str(value)  # a label of another type, such as a date
    items = [_encoded(item, arrays, whole) for item in value]
    return {"tuple": items} if isinstance(value, tuple) else items


def is_model_file(path: PathLike) -> bool:
    """By the name of its first part, which a cut-off file still has."""
    with open(path, "rb") as file:
        start = file.read(30 + len(INDEX))
    return start.startswith(b"PK") and start.endswith(INDEX.encode())


def read_model(path: PathLike, max_gb: float) -> Saveable:
    """Raises InputError for a file that is no model, or is damaged, too large or newer."""
    name, size = os.fspath(path), os.path.getsize(path)
    if size > max_gb * 1e9:
        raise InputError(f"{name} takes {size / 1e9:.3g} GB, past the limit: raise max_gb")
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{name} is not a geneimpute model file")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, name, size)
        except (InconsistentError, OptionError) as error:
            raise InputError(f"{name} is damaged: its contents do not fit ({error})") from None
        except (InputError, MemoryError):
            raise
        except Exception as error:  # A changed byte can upset any step.
            raise InputError(f"{name} is damaged or cut off ({error!r:.100})") from None


def _read(archive: zipfile.ZipFile, name: str, size: int) -> Saveable:
    if INDEX not in archive.namelist():
        raise InputError(f"{name} is not a geneimpute model file: it has no {INDEX}")
    # Nothing in a model is compressed, so nothing may unpack to more than the file.
    if sum(member.file_size for member in archive.infolist()) > size:
        raise InputError(f"{name} is damaged or was repacked: its parts claim more than it holds")
    index = json.loads(archive.read(INDEX))
    if index.get("format") != FORMAT:
        raise InputError(f"{name} is not a geneimpute model file")
    if index["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{name} has format {index['format_version']}, from a newer geneimpute "
            f"({index.get('written_by')}); this one reads up to format {FORMAT_VERSION}: upgrade it"
        )
    unread = {member.filename: member for member in archive.infolist()}

    def array(number: int) -> np.ndarray:
        member = unread.pop(f"{number}.npy")
        with archive.open(member) as part:
            np.lib.format.read_magic(part)
            shape, _, dtype = np.lib.format.read_array_header_1_0(part)
            if (
                dtype.kind not in "fiub"
                or part.tell() + prod(shape) * dtype.itemsize != member.file_size
            ):
                raise ValueError(f"{member.filename} does not fit its header")
            part.seek(0)
            return np.require(
                np.lib.format.read_array(part, allow_pickle=False), dtype.newbyteorder("="), "C"
            )

    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return [decoded(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        plain = {"array": array, "float": float, "tuple": tuple, "dict": dict}
        plain |= {tag: find for tag, (_, find) in _NAMED.items()}
        if tag in plain:
            return plain[tag](decoded(content))  # type: ignore[operator]
        parts = {key: decoded(item) for key, item in content.items()}
        if tag in _MIGRATIONS and index["format_version"] < _MIGRATIONS[tag][0]:
            return _MIGRATIONS[tag][1](parts)
        names = _stored_names(_CLASSES[tag])
        return _CLASSES[tag](**{names[key]: part for key, part in parts.items()})

    model = decoded(index["model"])
    if not isinstance(model, Saveable):
        raise TypeError("it holds no model")
    model.check()
    return model
