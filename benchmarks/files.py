"""Reading and writing files, beside pandas and polars."""

import compileall
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial, wraps
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import geneimpute as gi
from geneimpute.io import FileNote
from references.datasets import synthetic

from .measure import Rows, run_parts, timed

COMMAND = "-m", "geneimpute"

PANDAS = """
import sys, pandas as pd
pd.read_table(sys.argv[1], index_col=0).fillna(0).to_csv(sys.argv[2], sep="\\t")
"""
POLARS = """
import sys, polars as pl
frame = pl.read_csv(sys.argv[1], separator="\\t", null_values="NA")
frame.fill_null(0).write_csv(sys.argv[2], separator="\\t")
"""


def in_a_folder(part: Callable[[Path], Rows]) -> Callable[[list[str]], Rows]:
    @wraps(part)
    def run(_: list[str]) -> Rows:
        with TemporaryDirectory() as folder:
            yield from part(Path(folder))

    return run


def labelled(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("s").add_prefix("g", axis=0).rename_axis("gene")


def process_seconds(*arguments: Any, threads: int = 1, runs: int = 1, fresh: Any = None) -> float:
    """The best wall time of a Python process. The folder `fresh` is emptied before each run."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), str(threads))
    command = [sys.executable, *map(str, arguments)]
    run = partial(subprocess.run, command, env=os.environ | limits, check=True, capture_output=True)
    times = []
    for _ in range(runs):
        if fresh:
            shutil.rmtree(fresh, ignore_errors=True)
            fresh.mkdir()
        times.append(timed(run, budget=0)[1])
    return min(times)


@in_a_folder
def text(folder: Path) -> Rows:
    """TSV to TSV with gaps set to zero, as whole processes."""
    source, result = folder / "in.tsv", folder / "results" / "out.tsv"
    seconds = partial(process_seconds, fresh=result.parent)
    for digits in (4, 17):
        gi.write(labelled(synthetic(50_000, 200).round(digits)), source)
        pandas = seconds("-c", PANDAS, source, result)
        for threads in (1, 2):
            command = *COMMAND, "impute", source, "-o", result, "--method", "zero"
            ours = seconds(*command, threads=threads, runs=4)
            polars = seconds("-c", POLARS, source, result, threads=threads, runs=4)
            yield {
                "50,000 x 200": f"{digits} decimals, {source.stat().st_size / 1e6:.0f} MB",
                "threads": threads,
                "ours, s": ours,
                "pandas / ours": pandas / ours,
                "polars / ours": polars / ours,
            }


@in_a_folder
def formats(folder: Path) -> Rows:
    """`gi.read` and `gi.write` against pandas with its fastest engine, on one thread."""
    import pyarrow

    pyarrow.set_cpu_count(1)
    read_text = partial(pd.read_table, index_col=0, engine="pyarrow")
    write_text = partial(pd.DataFrame.to_csv, sep="\t")
    peers = {
        "tsv": (read_text, write_text),
        "tsv.gz": (
            read_text,
            partial(write_text, compression={"method": "gzip", "compresslevel": 1}),
        ),
        "xlsx": (partial(pd.read_excel, index_col=0, engine="calamine"), pd.DataFrame.to_excel),
        "parquet": (pd.read_parquet, pd.DataFrame.to_parquet),
    }
    for shape in ((200, 6), (6000, 80)):
        frame = labelled(synthetic(*shape).round(4))
        for ending, (read, write) in peers.items():
            path = folder / f"matrix.{ending}"
            peer_writes = timed(partial(write, frame, path))[1]
            peer_reads = timed(partial(read, path))[1]
            reads = timed(partial(gi.read, path, threads=1))[1]
            writes = timed(partial(gi.write, frame, path, threads=1))[1]
            yield {
                "matrix": "{:,} x {}".format(*shape),
                "format": ending,
                "read, ms": 1000 * reads,
                "pandas / ours, read": peer_reads / reads,
                "write, ms": 1000 * writes,
                "pandas / ours, write": peer_writes / writes,
            }


@in_a_folder
def long(folder: Path) -> Rows:
    """A report of 5 million lines, in DIA-NN's layout: 5,000 proteins x 10 ions x 100 runs."""
    import pyarrow
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    protein, precursor, run = np.indices((5000, 10, 100)).reshape(3, -1)
    keys = ["Protein.Group", "Run"]

    def named(codes: np.ndarray, shape: str) -> Any:
        return pyarrow.array([shape.format(at) for at in range(codes.max() + 1)]).take(codes)

    lines = pyarrow.table(
        {
            "Run": named(run, "2024_liver_DIA_sample_{:03}"),
            "Protein.Group": named(protein, "P{:05}"),
            "Precursor.Id": named(10 * protein + precursor, "PEPTIDE{}K2"),
            "Q.Value": (rng.random(len(run)) / 100).round(6),
            "RT": rng.uniform(5, 90, len(run)).round(3),
            "PG.MaxLFQ": rng.lognormal(14, 2, (5000, 100)).round(1)[protein, run],
        }
    )
    plain = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(lines, folder / "report.tsv", plain)
    pyarrow.parquet.write_table(lines, folder / "report.parquet")
    del lines
    wanted = [*keys, "Q.Value", "PG.MaxLFQ"]
    # pandas gets its best: only the four columns, with the names as categories.
    kinds = dict.fromkeys(keys, "category")
    readers = {
        "tsv": partial(pd.read_table, usecols=wanted, engine="pyarrow", dtype=kinds),
        "tsv, C engine": partial(pd.read_table, usecols=wanted, dtype=kinds),
        "parquet": partial(pd.read_parquet, columns=wanted, read_dictionary=keys),
    }

    def peer(ending: str) -> pd.DataFrame:
        frame = readers[ending](folder / f"report.{ending.partition(',')[0]}")
        if not (confident := frame["Q.Value"] <= 0.05).all():
            frame = frame[confident]
        return frame.groupby(keys, observed=True, sort=False)["PG.MaxLFQ"].first().unstack()

    warnings.simplefilter("ignore", FileNote)
    for ending, threads in product(readers, (1, 2)):
        pyarrow.set_cpu_count(threads)
        read = partial(gi.read, folder / f"report.{ending.partition(',')[0]}", threads=threads)
        found, ours = timed(read, budget=1.5)
        expected, theirs = timed(partial(peer, ending), budget=1.5)
        assert np.array_equal(found, expected.loc[found.index, found.columns])
        yield {
            "format": ending,
            "threads": threads,
            "ours, s": ours,
            "pandas / ours": theirs / ours,
        }


if __name__ == "__main__":
    compileall.compile_dir(Path(gi.__file__).parent, quiet=1)  # as pip does
    run_parts(__doc__, (text, long, formats))
