"""The numbers inside AnnData objects and polars frames, and copies with other numbers or genes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Floats, Indexes
from ..errors import InputError, OptionError
from ..io.columns import judge
from ..io.headings import names_annotation
from .units import Declared


def library_of(data: Any) -> str:
    """Which of the libraries here an object belongs to, found without importing any."""
    for kind in type(data).__mro__:
        library = kind.__module__.partition(".")[0]
        if (library, kind.__name__) in (
            ("anndata", "AnnData"),
            ("polars", "DataFrame"),
            ("dask", "Array"),
        ):
            return library
        if (library, kind.__name__) == ("anndata", "Raw"):
            raise InputError("adata.raw is only a part of an AnnData: call to_adata() on it")
        if (library, kind.__name__) == ("polars", "LazyFrame"):
            raise InputError("a LazyFrame holds no values yet: call collect() on it")
    return ""


def _stored(data: Any, layer: str | None) -> Any:
    if layer is None and data.X is not None:
        return data.X
    if layer is None or layer not in data.layers:
        layers = (
            ", ".join(str(name) for name in data.layers if name is not None) or "there are none"
        )
        reason = "since X is empty" if layer is None else f"not {layer!r}"
        raise OptionError("layer", f"must name one of the layers ({layers}), {reason}")
    return data.layers[layer]


def anndata_values(data: Any, layer: str | None) -> Any:
    """Genes x samples, dense. The zeros that a sparse matrix leaves out are observed values."""
    stored = _stored(data, layer)
    stored = stored.to_memory() if hasattr(stored, "to_memory") else stored
    return stored.T.toarray(order="C") if hasattr(stored, "asformat") else np.asarray(stored).T


def log1p_units(base: float | None) -> str | None:
    """scanpy's log1p leaves its base in `uns`, or none for e. It names no layer."""
    return {2: "log2", 10: "log10", np.e: "ln"}.get(base or np.e)


def anndata_facts(data: Any, layer: str | None) -> dict[str, Any]:
    """The fields `sheet` and `declared` of its Matrix. As arrays, columns keep their categories."""
    logged = data.uns.get("log1p") if layer is None else None
    return {
        "sheet": tuple((str(name), column.array) for name, column in data.obs.items()),
        "declared": None if logged is None else Declared.by_file(log1p_units(logged.get("base"))),
    }


def anndata_with(data: Any, layer: str | None, values: Floats) -> Any:
    """A copy with genes x samples `values` as X, or as the layer. Sparse stays sparse."""
    copy = data.to_memory(copy=True) if data.isbacked else data.copy()
    stored, cells = _stored(copy, layer), np.ascontiguousarray(values.T)
    if hasattr(stored, "asformat"):
        cells = type(stored)(cells)
    if layer is None:
        copy.X = cells
    else:
        copy.layers[layer] = cells
    return copy


def mostly_numbers(cells: Sequence[Any]) -> bool:
    """Whether this is a column of numbers that one word, such as NA, turned into text."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell not in ("", "NA")]
    count = 0
    for text in texts:
        try:
            count += bool(np.isfinite(float(text)))
        except ValueError:
            continue
    return 2 * count > len(texts)


def polars_parts(frame: Any) -> tuple[list[str], list[str]]:
    """The columns that label or annotate the rows, and those that are samples."""
    places = [
        at
        for at, column in enumerate(frame.iter_columns())
        if column.dtype.is_numeric()
        or str(column.dtype) == "Null"
        or (
            at > 0
            and not names_annotation(column.name)
            and mostly_numbers(column.head(100).to_list())
        )
    ]
    names = frame.columns
    samples = [names[at] for at in places]
    # A frame is the caller's own choice of columns, so only a heading raises the question.
    if len(frame) and any(map(names_annotation, samples)):
        import polars as pl

        some = frame.gather_every(max(len(frame) // 200, 1)).select(pl.selectors.by_name(samples))
        kept = judge(samples, places, some.cast(pl.Float64, strict=False).to_numpy()).samples
        samples = [
            name
            for name, keep in zip(samples, kept, strict=True)
            if keep or not names_annotation(name)
        ]
    chosen = set(samples)
    return [name for name in frame.columns if name not in chosen], samples


def polars_values(frame: Any, samples: list[str]) -> Any:
    import polars as pl

    part = frame.select(pl.selectors.by_name(samples))
    if not all(dtype.is_numeric() or dtype == pl.Null for dtype in part.dtypes):
        return np.array(part.rows(), object)
    single = all(dtype == pl.Float32 for dtype in part.dtypes)
    return part.cast(pl.Float32 if single else pl.Float64).to_numpy(order="c")


def polars_with(frame: Any, samples: list[str], values: Floats) -> Any:
    import polars as pl

    return frame.with_columns(pl.from_numpy(values, schema=samples, orient="row").get_columns())


def with_other_genes(
    data: Any, values: Floats, genes: list[Any], rows: Indexes, layer: str | None
) -> Any:
    """An object like `data` that holds `genes`: its own `rows` and, at -1, new ones."""
    if library_of(data) == "polars":
        import polars as pl

        others, samples = polars_parts(data)
        frame = data.select(pl.all().gather(pl.Series(rows).replace(-1, None)))
        frame = frame.with_columns(pl.Series(others[0], genes, strict=False))
        return polars_with(frame, samples, values)
    if library_of(data) == "anndata":
        return anndata_with(anndata_with_genes(data, genes, rows), layer, values)
    import pandas as pd

    index = pd.Index(genes).set_names(data.index.names)
    return pd.DataFrame(values, index, data.columns, copy=False)


def anndata_with_genes(data: Any, genes: list[Any], rows: Indexes) -> Any:
    """New genes get NaN in every layer and table, or zero in a sparse one."""

    def taken(table: Any, axis: int) -> Any:
        if hasattr(table, "reindex"):
            return table.reset_index(drop=True).reindex(rows).set_axis(list(map(str, genes)))
        new = np.expand_dims(rows < 0, 1 - axis)
        if hasattr(table, "asformat"):
            part = table.tocsr()[:, rows] if axis else table.tocsr()[rows]
            return part.multiply(~new).asformat(table.format)
        return (
            np.where(new, np.nan, table.take(rows, axis)) if new.any() else table.take(rows, axis)
        )

    return type(data)(
        None if data.X is None else taken(data.X, 1),
        data.obs,
        taken(data.var, 0),
        data.uns,
        obsm=dict(data.obsm),
        obsp=dict(data.obsp),
        varm={name: taken(table, 0) for name, table in data.varm.items()},
        varp={name: taken(taken(table, 0), 1) for name, table in data.varp.items()},
        layers={name: taken(table, 1) for name, table in data.layers.items() if name is not None},
        raw=data.raw and data.raw.to_adata(),
    )
