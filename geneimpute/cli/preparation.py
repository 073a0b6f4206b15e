"""The flags that filter and normalise a matrix before it is filled or tested."""

from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import click
import numpy as np

from ..abundance.preparation import NORMALISATION, WITHIN, normalise, valid_genes
from ..core.design import Labels
from ..errors import OptionError, renaming_option
from ..io.table import Table
from .flags import Callback

PLACES = {"total": "in all", "any": "in at least one group", "each": "in each group"}
NORMALISED = {
    "median": "Samples were normalised to one median.",
    "ratio": "Samples were normalised by their median ratio to the genes' means.",
}


@dataclass(frozen=True)
class Preparation:
    """The three flags, each None unless it was given."""

    min_valid: float | None
    valid_in: str | None
    normalise: str | None

    def apply(
        self,
        table: Table,
        groups: Labels,
    ) -> tuple[Table, list[str]]:
        """The table, and a sentence for each step that was asked for."""
        steps = []
        if self.min_valid is not None:
            within = self.valid_in or ("total" if groups is None else "any")
            with renaming_option("within", "valid_in"):
                kept = valid_genes(table, self.min_valid, groups, within=within)
            if not kept.any():
                raise OptionError("min_valid", "leaves no gene")
            least = self.min_valid
            amount = f"{least} values" if isinstance(least, int) else f"{100 * least:g}% of values"
            steps.append(
                f"Of {kept.size:,} genes, the {kept.sum():,} with at least {amount} "
                f"{PLACES[within]} were kept."
            )
            table = table.only_genes(np.flatnonzero(kept))
        if self.normalise:
            table = replace(table, values=normalise(table, self.normalise).values)
            steps.append(NORMALISED[self.normalise])
        return table, steps


def _count_or_share(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None or text.isdecimal():
        return None if text is None else int(text)
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise OptionError("min_valid", f"must be a count such as 3, or a share such as 70%: {text}")
    return share


def preparation_flags(callback: Callback) -> Callback:
    """The command gets them as `preparation`."""

    @click.option(
        "--min-valid",
        metavar="N|P%",
        callback=_count_or_share,
        help="First drop the genes with fewer values than this count, or share of the samples.",
    )
    @click.option(
        "--valid-in",
        type=click.Choice(WITHIN.choices, case_sensitive=False),
        help="Count in all samples, in any one group, or in each.  [default: any, given groups]",
    )
    @click.option(
        "--normalise",
        "--normalize",
        type=click.Choice(NORMALISATION.choices, case_sensitive=False),
        help="First bring the samples to one median, of their values or of their ratios to each "
        "gene's mean. Ratios are safer if some samples have many more gaps.",
    )
    @wraps(callback)
    def gather(
        min_valid: float | None, valid_in: str | None, normalise: str | None, **arguments: Any
    ) -> Any:
        if valid_in and min_valid is None:
            raise OptionError("valid_in", "needs `min_valid`")
        return callback(preparation=Preparation(min_valid, valid_in, normalise), **arguments)

    return gather
