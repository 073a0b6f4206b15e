"""Run the command, in this process or in one of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

import geneimpute as gi
from geneimpute.cli import main
from geneimpute.io.reading import read_matrix
from references.datasets import synthetic
from tests.extras import skip_if_for_want_of_an_extra

ROOT = Path(__file__).parents[1]


def run(*arguments, **settings):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **settings)
    skip_if_for_want_of_an_extra(done.exception)
    return done


def read_sparse(path, threads=None, **options):
    """As `nmf` reads its input."""
    return read_matrix(path, True, threads, options)


def start(*arguments, before="", **settings):
    """`before` is Python that runs first."""
    program = f"{before}\nfrom geneimpute.cli import main\nmain(prog_name='geneimpute')"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        **{"stderr": subprocess.PIPE, "text": True} | settings,
    )


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, "the command ended too soon"
        time.sleep(0.02)


def save_matrix(path, genes=40, samples=6, seed=0):
    frame = pd.DataFrame(synthetic(genes, samples, seed=seed).round(3))
    frame = frame.add_prefix("s").add_prefix("g", axis=0).rename_axis("gene")
    gi.write(frame, path)
    return frame


# The kernel then fails a write part way, as it does on a full disk.
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
# Holds a process inside the writing of any large matrix, with its first lines on the disk.
STALLED_WRITE = """
import time
from geneimpute.io import pages
write_rows = pages.write_rows
def stalling(out, values, *arguments):
    write_rows(out, values, *arguments)
    if len(values) > 1000:
        out.file.flush()
        time.sleep(60)
pages.write_rows = stalling
"""
