"""`geneimpute block`."""

from dataclasses import asdict
from typing import Any

import click

from .._system.files import STREAM
from ..imputation.methods.bisa import BISA
from ..imputation.methods.bisa_block import bisa_block
from ..io.output import write_json
from .flags import option_flags, seed_flag, threads_flag
from .inputs import Source, matrix_input


@click.command("block")
@click.option("--gene", required=True, metavar="NAME", help="The gap's gene.")
@click.option("--sample", required=True, metavar="NAME", help="The gap's sample.")
@option_flags(BISA.options)
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source, gene: str, sample: str, options: dict[str, Any], threads: int | None, seed: int
) -> None:
    """Print, as JSON, the block from which `impute --method bisa` fills one gap of INPUT.

    Give the same seed and method options as to `impute`.
    """
    BISA.settings(options)
    options |= {"threads": threads, "seed": seed}
    block = bisa_block(source.read(threads), gene, sample, **options)
    write_json(STREAM, asdict(block) | {"volume": block.volume})
