"""Numbers, lists, settings and citations as a reader wants them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._version import __version__

GENE_SCORES = {
    "rfsc": "the revised feature score criterion, which adds a reward for unequal spread to the "
    "signal-to-noise ratio (Golub et al. 1999)",
    "s2n": "the signal-to-noise ratio (Golub et al. 1999)",
    "clustered_s2n": "the signal-to-noise ratio (Golub et al. 1999), with one gene kept from each "
    "group of correlated genes",
}

REFERENCES = {
    "Benjamini and Hochberg 1995": "Journal of the Royal Statistical Society B 57:289",
    "Brunet et al. 2004": "Proceedings of the National Academy of Sciences 101:4164",
    "Cai et al. 2011": "IEEE Transactions on Pattern Analysis and Machine Intelligence 33:1548",
    "Cheng and Church 2000": "Proceedings of Intelligent Systems for Molecular Biology 8:93",
    "Cheng et al. 2012": "Pattern Recognition 45:1281",
    "Cichocki and Phan 2009": "IEICE Transactions on Fundamentals E92-A:708",
    "Dempster et al. 1977": "Journal of the Royal Statistical Society B 39:1",
    "Golub et al. 1999": "Science 286:531",
    "Kim et al. 2004": "BMC Bioinformatics 5:160",
    "Kim et al. 2005": "Bioinformatics 21:187",
    "Kotliar et al. 2019": "eLife 8:e43803",
    "Law et al. 2014": "Genome Biology 15:R29",
    "Lazar et al. 2016": "Journal of Proteome Research 15:1116",
    "Lee and Seung 2001": "Advances in Neural Information Processing Systems 13:556",
    "McCarthy and Smyth 2009": "Bioinformatics 25:765",
    "Meng et al. 2014": "IEEE Journal of Biomedical and Health Informatics 18:863",
    "Oba et al. 2003": "Bioinformatics 19:2088",
    "Smyth 2004": "Statistical Applications in Genetics and Molecular Biology 3:3",
    "Troyanskaya et al. 2001": "Bioinformatics 17:520",
    "Tyanova et al. 2016": "Nature Methods 13:731",
    "Yang et al. 2005": "Computer Applications 25(12):2868",
    "Zhu et al. 2017": "doi:10.3969/j.issn.1000-386x.2017.11.046",
}
SOFTWARE = f"geneimpute {__version__}"


def references_in(paragraph: str) -> list[str]:
    return [f"{work}, {place}." for work, place in REFERENCES.items() if work in paragraph]


def shown(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return str(value)


def decimals(value: float) -> str:
    return "undefined" if value != value else f"{value:.3f}"


def dimensions(genes: int, samples: int) -> dict[str, str]:
    """A headline figure."""
    return {"genes by samples": f"{genes:,} \N{MULTIPLICATION SIGN} {samples:,}"}


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def joined(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def settings_phrase(settings: Mapping[str, Any]) -> str:
    """Those that are set, as a methods paragraph lists them."""
    return ", ".join(f"{name} = {value}" for name, value in settings.items() if value is not None)


def rows_of(table: Any) -> list[dict[str, Any]]:
    """Rows for a listing of a DataFrame, with its index if that has a name."""
    return (table.reset_index() if table.index.name else table).to_dict("records")


def causes_sentence(details: Mapping[str, Any]) -> str:
    """Why the gaps were taken to be missing, from a report's details. Empty for most methods."""
    if "random_cells" not in details:
        return ""
    batches = len(details["batches"])
    declared = len(details["declared_batches"])
    found = "declared or found" if declared else "found from the gaps"
    source = "declared" if batches <= declared else found
    where = f"; {batches} batch{'' if batches == 1 else 'es'}, {source}" if batches else ""
    limit = "each gene's own detection limit"
    if details.get("limits") == "by sample":
        limit = f"a detection limit near {details['detection_limit']:.3g}"
    absent = details["absent_cells"]
    kinds = {
        "random_cells": "missing at random (MAR)",
        "structural_cells": f"structural (a platform, plex or study lacks the gene{where})",
        "censored_cells": f"censored, with {limit} (MNAR"
        + (f"; {absent:,} of them as absent from a group)" if absent else ")"),
    }
    parts = [f"{details[name]:,} as {words}" for name, words in kinds.items() if details[name]]
    return f"Of the gaps, the model took {joined(parts)}." if parts else ""
