"""Sparse inputs stay sparse, and give the same numbers as the dense reader."""

import gzip
import io

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

import geneimpute as gi
from tests.command import read_sparse

COUNTS = np.array([[0, 3, 0, 1], [2, 0, 0, 0], [0, 0, 5, 7]])
GENES, CELLS = ["TP53", "MYC", "GC"], ["AAAC-1", "AAAG-1", "AACT-1", "AAGG-1"]


def tenx(folder, prefix="", counts=COUNTS):
    matrix = io.BytesIO()
    mmwrite(matrix, sparse.coo_array(counts))
    features = "".join(f"ENSG{at}\t{gene}\tGene Expression\n" for at, gene in enumerate(GENES))
    for name, content in {
        "matrix.mtx": matrix.getvalue(),
        "features.tsv": features.encode(),
        "barcodes.tsv": "\n".join(CELLS).encode(),
    }.items():
        (folder / f"{prefix}{name}.gz").write_bytes(gzip.compress(content))
    return folder / f"{prefix}matrix.mtx.gz"


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
@pytest.mark.parametrize("counts", [COUNTS, COUNTS.T])
def test_a_10x_folder_or_its_matrix(tmp_path, prefix, counts):
    for path in (tenx(tmp_path, prefix, counts), tmp_path):
        found, table = read_sparse(path), gi.read_table(path)
        assert sparse.issparse(found.values)
        assert found.values.toarray().tolist() == table.values.tolist() == COUNTS.tolist()
        assert (found.genes, found.samples) == (table.genes, table.samples) == (GENES, CELLS)


def test_names_that_do_not_fit_and_a_cut_matrix(tmp_path):
    path = tenx(tmp_path, counts=COUNTS[:2])
    with pytest.raises(gi.InputError, match="2 x 4, but the files beside it name 3 genes"):
        read_sparse(tmp_path)
    path.write_bytes(gzip.decompress(path.read_bytes())[:-6])
    with pytest.raises(gi.InputError, match="cut off"):
        read_sparse(path)


def test_h5ad_is_sparse_only_where_it_is_stored_so(tmp_path):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(COUNTS.T * 2.0, layers={"counts": sparse.csr_matrix(COUNTS.T)})
    data.obs_names, data.var_names = CELLS, GENES
    data.write_h5ad(tmp_path / "cells.h5ad")
    assert not sparse.issparse(read_sparse(tmp_path / "cells.h5ad").values)
    found = read_sparse(tmp_path / "cells.h5ad", layer="counts")
    assert found.values.toarray().tolist() == COUNTS.tolist()
    assert (found.genes, found.samples) == (GENES, CELLS)
