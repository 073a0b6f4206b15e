"""`geneimpute bicluster`, and `geneimpute block`, which shows the bicluster behind one fill."""

from dataclasses import asdict
from typing import Any

import click

import geneimpute as gi

from .._system.files import STREAM
from ..bicluster.api import COUNT, DELTA, METHOD, METHODS
from ..imputation.methods.bisa import BISA
from ..io.writing import write_json, write_results
from .flags import flag, flag_of, flags_of
from .paths import RESULTS
from .shared import KNOWN_CLASSES, REPORT, SEED, Labelled, OfMatrix


class Bicluster(Labelled, OfMatrix):
    """Find genes of INPUT that move together in some of its samples, the best first.

    \b
    Example:
      geneimpute bicluster expression.tsv --count 5 -o members.tsv --report biclusters.html
    """

    delta: float | None = flag_of(DELTA)
    count: int = flag_of(COUNT)
    method: str = flag_of(METHOD)
    labels: str | None = KNOWN_CLASSES
    output: str | None = flag("A table of each bicluster's genes and samples.", "-o", type=RESULTS)
    report: str | None = REPORT
    options: dict[str, Any] = flags_of(METHODS)
    seed: int = SEED

    def run(self) -> None:
        METHODS[self.method].settings(self.options)
        matrix = self.read()
        known = self.labels_for(matrix, "labels")
        arguments = self.options | self.given("delta", "count", "method", "seed")
        found = self.compute(gi.biclusters, matrix, **arguments)
        if self.output:
            write_results(self.output, found.members(), gap=None)
        if self.report:
            page = gi.reports.bicluster_report(matrix, found, labels=known, source=self.source)
            page.write(self.report)
        click.echo(str(found), err=STREAM in (self.output, self.report))


class Block(OfMatrix):
    """Print, as JSON, the block from which `impute --method bisa` fills one gap of INPUT.

    Give the same seed and method options as to `impute`.
    """

    gene: str = flag("The gap's gene.", required=True, metavar="NAME")
    sample: str = flag("The gap's sample.", required=True, metavar="NAME")
    options: dict[str, Any] = flags_of(BISA.options)
    seed: int = SEED

    def run(self) -> None:
        BISA.settings(self.options)
        arguments = self.options | self.given("threads", "seed")
        block = gi.bisa_block(self.read(), self.gene, self.sample, **arguments)
        write_json(STREAM, asdict(block) | {"volume": block.volume})
