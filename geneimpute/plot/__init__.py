"""Pictures, as Matplotlib figures. They need the `plot` extra; see docs/reports.md."""

from .classes import calibration, confusion, gene_stability, markers, roc
from .factors import (
    bicluster,
    bicluster_profiles,
    consensus,
    loss,
    metagenes,
    rank_errors,
    rank_stability,
    usages,
)
from .groups import (
    gaps_by_group,
    p_values,
    pca_before_and_after,
    sample_components,
    sample_quality,
    volcano,
)
from .imputation import comparison, gaps, hidden_accuracy, missing_by_intensity, observed_and_filled

__all__ = [
    "bicluster",
    "bicluster_profiles",
    "calibration",
    "comparison",
    "confusion",
    "consensus",
    "gaps",
    "gaps_by_group",
    "gene_stability",
    "hidden_accuracy",
    "loss",
    "markers",
    "metagenes",
    "missing_by_intensity",
    "observed_and_filled",
    "p_values",
    "pca_before_and_after",
    "rank_errors",
    "rank_stability",
    "roc",
    "sample_components",
    "sample_quality",
    "usages",
    "volcano",
]
