"""Rerun the four papers' experiments, print their tables and draw their figures."""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

import geneimpute as gi

PAPERS = ("mknn", "bisa", "mrcnmf", "classifier")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--papers", nargs="+", default=PAPERS, choices=PAPERS)
parser.add_argument("--folder", type=Path, default=Path(__file__).parents[2] / "docs" / "figures")
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)
warnings.simplefilter("ignore", gi.FallbackWarning)
for paper in arguments.papers:
    print(f"{paper}\n")
    import_module(f".{paper}", __package__).draw(arguments.folder)
