"""What `geneimpute nmf` reads and writes."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._system.files import atomic
from ..arrays import Floats, Indexes
from ..core.matrix import Matrix
from ..core.units import Declared
from ..errors import OptionError
from ..factor.consensus import Consensus
from ..factor.programs import Programs
from ..factor.result import Factorisation
from ..factor.sparse import sparse_matrix
from ..io.formats import h5ad
from ..io.output import write_results
from ..io.reading import read_sparse
from ..io.table import Annotations, Table
from ..io.writing import write
from .console import say
from .inputs import Source
from .paths import claim_output
from .prefix import Prefix


def read_matrix(source: Source, threads: int | None, path: str | None = None) -> Matrix:
    """Sparse if the file is, unless a reading flag asks for what only a table can do."""
    flags = source.options
    if flags.keys() <= {"layer", "max_gb", "transpose", "units"} and (
        found := read_sparse(path or source.path, threads=threads, **flags)
    ):
        if flags.get("transpose"):
            found = replace(found, values=found.values.T, genes=found.samples, samples=found.genes)
        matrix = sparse_matrix(found.values, found.genes, found.samples)
        return replace(matrix, declared=Declared.by_file(found.units))
    return source.read_new(threads, path)


def claim_files(source: Source, output: Prefix | None, parts: list[str]) -> dict[str, str]:
    """Each part's file and, if the prefix names one, under 'h5ad' the annotated input's."""
    if output is None:
        return {}
    if output.h5ad is None:
        return output.claim(parts)
    if not (os.path.isfile(source.path) and h5ad.is_h5ad(source.path)):
        raise OptionError("output", "can end in .h5ad only if the input is an h5ad file")
    for name in ("transpose", "columns", "annotations"):
        if source.options.get(name):
            raise OptionError(
                name, "does not go with an h5ad output, which has all the input's cells"
            )
    return output.claim(parts) | {"h5ad": claim_output(output.h5ad)}


def metagene_tables(
    fit: Factorisation, agreement: Consensus | None, top: int
) -> Iterator[tuple[str, Any]]:
    yield "W", named(fit.loadings, fit.rows, fit.metagenes, "gene")
    yield "H", named(fit.coefficients, fit.metagenes, fit.samples, "metagene")
    yield "genes", fit.gene_table(top)
    clusters = {"sample": fit.samples, "metagene": _from_one(fit.clusters)}
    if agreement:
        clusters["consensus_cluster"] = _from_one(agreement.clusters)
        clusters["confidence"] = agreement.confidence.tolist()
        yield "consensus", named(agreement.shares, fit.samples, fit.samples, "sample")
    yield "clusters", pd.DataFrame(clusters)
    if fit.outlier_values is not None:
        yield "outliers", named(fit.outlier_values, fit.rows, fit.samples, "gene")


def program_tables(found: Programs, top: int) -> Iterator[tuple[str, Any]]:
    yield "usages", named(found.usages.T, found.samples, found.names, "cell")
    yield "spectra", named(found.spectra, found.genes, found.names, "gene")
    yield "scores", named(found.scores, found.genes, found.names, "gene")
    yield "genes", found.gene_table(top)
    yield "clusters", pd.DataFrame({"cell": found.samples, "program": _from_one(found.clusters)})
    yield "ranks", found.table()
    if len(found.ranks) > 1:
        each = {rank: found.at_rank(rank) for rank in found.ranks if found.by_rank[rank].kept}
        names = [f"rank_{rank}_{name}" for rank, result in each.items() for name in result.names]
        usages = np.vstack([result.usages for result in each.values()])
        yield "usages_by_rank", named(usages.T, found.samples, names, "cell")
        genes = {rank: result.gene_table(top) for rank, result in each.items()}
        yield "genes_by_rank", pd.concat(genes, names=["programs", None]).droplevel(1)


def named(values: Floats, rows: Any, columns: Any, corner: str) -> Table:
    """A matrix to write, whose column of row names is headed `corner`."""
    return Table(values.copy(), rows, columns, annotations=Annotations(id_name=corner))


def _from_one(clusters: Indexes) -> list[int | str]:
    """Clusters numbered as the factors' names are."""
    return [number + 1 if number >= 0 else "NA" for number in clusters.tolist()]


def write_all(
    source: Source,
    results: Mapping[str, Table | pd.DataFrame],
    annotate: Callable[[Any], None],
    files: Mapping[str, str],
    threads: int | None,
) -> None:
    """Matrices come as Tables. `annotate` takes an AnnData."""
    if "h5ad" in files:
        # Only now, so that the fit does not share its memory with the file's other layers.
        data, compression = h5ad.read_anndata(source.path)
        annotate(data)
        with atomic(files["h5ad"]) as file:
            h5ad.write_anndata(data, file, compression)
    for part, content in results.items():
        if isinstance(content, Table):
            write(content, files[part], threads=threads)
        else:
            write_results(files[part], content, gap=None)
    say(f"Wrote {', '.join(files.values())}.")
