"""Pictures, as Matplotlib figures. They need the `plot` extra; see docs/reports.md."""

from .imputation import gaps, hidden_accuracy, missing_by_intensity, observed_and_filled
from .ranking import comparison

__all__ = ["comparison", "gaps", "hidden_accuracy", "missing_by_intensity", "observed_and_filled"]
