"""Matrix Market files read as SciPy writes them, and no others crash or change a number."""

import io
import random
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

import geneimpute as gi
from tests.command import read_sparse, run

BANNER = "%%MatrixMarket matrix coordinate integer general\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "x.mtx").write_bytes(text.encode() if isinstance(text, str) else text)
        return gi.read_table(tmp_path / "x.mtx", **options).values

    return read


@pytest.mark.parametrize("store", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("kind", [int, float])
@pytest.mark.parametrize(
    ("symmetry", "sign"), [("general", 0), ("symmetric", 1), ("skew-symmetric", -1)]
)
def test_every_kind_that_scipy_writes(read, store, kind, symmetry, sign):
    cells = np.random.default_rng(0).normal(0, 1.5, (7, 7 if sign else 4)).astype(kind)
    cells, file = cells + sign * cells.T if sign else cells, io.BytesIO()
    mmwrite(file, store(cells), symmetry=symmetry, precision=17)
    assert read(file.getvalue()).tolist() == cells.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "2 2 2\n1 1 100000\n2 2 3 ",
        "2 2 2\n1 1 1e+05\n2 2 3\n",
        "% a comment\n\n  2  2  2\r\n1\t1\t100000\r\n\r\n% another\n2 2 3.0\r\n",
        "2 2 3\n1 1 99999\n2 2 3\n1 1 1\n",
    ],
)
def test_as_other_programs_write_it(read, body):
    assert read(BANNER + body).tolist() == [[100_000, 0], [0, 3]]


def test_a_pattern_holds_ones(read):
    assert read(BANNER.replace("integer", "pattern") + "1 2 1\n1 2\n").tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        *(
            (f"2 2 1\n{entry}\n", "line 3: .* is no entry")
            for entry in ("0 1 5", "1 3 5", "1.5 1 5")
        ),
        *(
            (f"2 2 1\n1 1{value}\n", "line 3: .* is no entry")
            for value in ("", " 1,5", " 5 6", " inf")
        ),
        ("2 2 2\n1 1 5\n", "declares 2 entries, not 1: it is cut off"),
        ("2 2 1\n1 1 5\n2 2 3\n", "declares 1 entries, not 2"),
        *((body, "lacks a line of 3 sizes") for body in ("", "2 2\n", "-2 2 0\n")),
        ("0 2 0\n", "cannot be 0 x 2"),
        (f"2 2 {10**17}\n", "past the limit"),
    ],
)
def test_refused(read, body, message):
    with pytest.raises(gi.InputError, match=message):
        read(BANNER + body)


def test_a_huge_declared_shape_is_refused_before_it_takes_memory(tmp_path):
    (tmp_path / "x.mtx").write_text(BANNER + "60000000 3 2\n1 1 1\n2 2 3\n")
    run("nmf", "--help")
    tracemalloc.start()
    done = run("nmf", tmp_path / "x.mtx", "-r", 2, "--max-gb", 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "past the limit of 0.1 GB" in done.stderr
    assert peak < 50e6


def test_many_entries_on_any_threads(tmp_path):
    cells = sparse.random(3000, 400, 0.4, "csr", random_state=0)
    mmwrite(tmp_path / "x.mtx", cells, precision=17)
    for threads in (1, 3):
        assert (read_sparse(tmp_path / "x.mtx", threads=threads).values != cells).nnz == 0


def test_a_damaged_file_is_refused_or_read_as_python_reads_it(read):
    rng, taken = random.Random(0), 0
    for _ in range(600):
        text = list("3 4 3\n1 1 5\n2 4 30\n3 2 -7\n")
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = rng.choice([*"0129 \t\n\r.e+-x", "", "e+05"])
        try:
            found = read(BANNER + "".join(text))
        except gi.InputError:
            continue
        sizes, *entries = filter(None, map(str.split, "".join(text).splitlines()))
        expected, taken = np.zeros((int(sizes[0]), int(sizes[1]))), taken + 1
        for row, column, value in (map(float, entry) for entry in entries):
            expected[int(row) - 1, int(column) - 1] += value
        assert found.tolist() == expected.tolist()
    assert taken > 50
