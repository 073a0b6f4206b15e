"""`geneimpute inspect`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels.cpu import has_openmp
from .._system.files import STREAM
from .._system.isa import instruction_set
from .._system.threads import thread_count
from .._version import __version__
from ..arrays import Indexes
from ..core.codes import Missing
from ..core.intake import intake
from ..core.runtime import running
from ..core.survey import survey
from ..core.units import Units
from ..errors import FileWarning, OptionError, some_of, warn_caller
from ..io.formats.gct import ClassFileError
from ..io.table import Table
from ..io.writing import write_json, write_text
from .flags import flag
from .shared import OfMatrix

SCALES = dict.fromkeys(("log2", "ln", "log10"), "logarithms") | {
    "counts": "counts, not logged",
    "linear": "intensities or ratios, not logged",
    "proportion": "proportions",
}


class Inspect(OfMatrix):
    """Show how INPUT is read: its shape, annotations, gaps and units."""

    json: bool = flag("Print JSON, with every sample's gaps.", is_flag=True)

    def run(self) -> None:
        facts: dict[str, Any] = {"file": self.source}
        try:
            facts |= _table_facts(self.read_new(), self.missing, self.threads)
        except ClassFileError as error:
            labels = error.labels
            facts |= {"format": "cls", "samples": len(labels), "classes": Counter(labels)}
        facts |= {
            "version": __version__,
            "instruction_set": instruction_set(),
            "openmp": has_openmp(),
            "threads": thread_count(self.threads),
        }
        if self.json:
            write_json(STREAM, facts)
        else:
            lines = _lines(facts).items()
            write_text(STREAM, "".join(f"{name:<20}{text}\n" for name, text in lines))


def _table_facts(table: Table, missing: Missing, threads: int | None) -> dict[str, Any]:
    genes, samples = table.values.shape
    with running(threads) as run:
        found = survey(table.values.astype(np.float64, copy=False), run)
    by_gene, by_sample = samples - found.gene_counts, genes - found.sample_counts
    observed = bool(found.gene_counts.any())
    units = _units(table, missing) if observed else None
    return {
        "format": table.annotations.format,
        "genes": genes,
        "samples": samples,
        "dtype": table.values.dtype.name,
        "first_genes": list(table.genes[:5]),
        "sample_names": list(table.samples),
        "repeated_gene_names": genes - len(set(table.genes)),
        "gene_annotations": [note.name for note in table.annotations.genes],
        "sample_annotations": [note.name for note in table.annotations.samples],
        "notes": list(table.annotations.remarks),
        "missing_cells": int(by_gene.sum()),
        "gaps_by_gene": _gap_facts(by_gene, table.genes, samples),
        "gaps_by_sample": _gap_facts(by_sample, table.samples, genes) | {"each": by_sample},
        "zeros": int(np.count_nonzero(table.values == 0)),
        "lowest": found.lowest if observed else None,
        "highest": found.highest if observed else None,
        "units": units and units.to_dict(),
        "scale": units and SCALES[units.name],
    }


def _gap_facts(gaps: Indexes, names: Sequence[Any], length: int) -> dict[str, Any]:
    return {
        "complete": int((gaps == 0).sum()),
        "over_half_missing": int((2 * gaps > length).sum()),
        "empty": int((gaps == length).sum()),
        "median": float(np.median(gaps)),
        "most": int(gaps.max()),
        "most_in": names[int(gaps.argmax())],
    }


def _units(table: Table, missing: Missing) -> Units:
    """A doubt about a code would stop an analysis. Here it is only shown."""
    try:
        return intake(table, None, missing).units
    except OptionError as doubt:
        warn_caller(FileWarning(str(doubt)))
        return intake(table, missing=[]).units


def _lines(facts: dict[str, Any]) -> dict[str, str]:
    lines = {"file": f"{facts['file']} ({facts['format']})"}
    if facts["format"] == "cls":
        classes = ", ".join(f"{name} {count}" for name, count in facts["classes"].items())
        lines["classes"] = f"{classes} ({facts['samples']} samples)"
    else:
        lines |= _table_lines(facts)
    openmp = "" if facts["openmp"] else ", built without OpenMP"
    lines["geneimpute"] = facts["version"]
    lines["instruction set"] = facts["instruction_set"]
    lines["threads"] = f"{facts['threads']}{openmp}"
    return lines


def _table_lines(facts: dict[str, Any]) -> dict[str, str]:
    genes, samples, missing = facts["genes"], facts["samples"], facts["missing_cells"]
    repeats = facts["repeated_gene_names"]
    lines = {
        "shape": f"{genes:,} genes x {samples:,} samples, {facts['dtype']}",
        "genes": ", ".join(map(str, facts["first_genes"]))
        + (f" and {genes - 5} more" if genes > 5 else "")
        + (f"; {repeats:,} repeat an earlier name" if repeats else ""),
        "samples": some_of([str(name) for name in facts["sample_names"]]),
        "gene annotations": some_of(facts["gene_annotations"], 8) or "none",
        "sample annotations": some_of(facts["sample_annotations"], 8) or "none",
        "missing": f"{missing:,} cells ({missing / (genes * samples):.1%})",
    }
    for axis in ("gene", "sample") if missing else ():
        gaps = facts[f"gaps_by_{axis}"]
        lines[f"gaps by {axis}"] = (
            f"median {gaps['median']:g}, most {gaps['most']:,} ({gaps['most_in']}); "
            f"{gaps['complete']:,} complete, {gaps['over_half_missing']:,} over half missing, "
            f"{gaps['empty']:,} empty"
        )
    if facts["scale"]:
        lines["range"] = f"{facts['lowest']:g} to {facts['highest']:g}, {facts['zeros']:,} zeros"
        lines["units"] = "{name} ({reason})".format(**facts["units"])
    return lines
