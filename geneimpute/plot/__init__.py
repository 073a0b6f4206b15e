"""Pictures, as Matplotlib figures. They need the `plot` extra; see docs/reports.md."""

from .factors import consensus, loss, metagenes, rank_errors, rank_stability
from .imputation import gaps, hidden_accuracy, missing_by_intensity, observed_and_filled
from .ranking import comparison

__all__ = [
    "comparison",
    "consensus",
    "gaps",
    "hidden_accuracy",
    "loss",
    "metagenes",
    "missing_by_intensity",
    "observed_and_filled",
    "rank_errors",
    "rank_stability",
]
