"""Why the gaps were taken to be missing, in words."""

from collections.abc import Mapping
from typing import Any

from ..errors import some_of
from .wording import joined


def causes_sentence(details: Mapping[str, Any]) -> str:
    """From a report's details; empty if its method weighs no causes."""
    if "random_cells" not in details:
        return ""
    batches = len(details["batches"])
    declared = len(details["declared_batches"])
    source = (
        "declared"
        if batches <= declared
        else "declared or found"
        if declared
        else "found from the gaps"
    )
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


def design_sentence(details: Mapping[str, Any]) -> str:
    """The groups and batches that the user gave, if any."""
    parts = [
        f"the {kind} {some_of(names, 12)}"
        for kind, key in (("groups", "groups"), ("batches", "declared_batches"))
        if (names := details.get(key))
    ]
    return f"The model was given {', and '.join(parts)}." if parts else ""
