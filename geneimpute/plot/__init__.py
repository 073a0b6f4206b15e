"""Pictures, as Matplotlib figures. They need the `plot` extra; see docs/reports.md."""

from .biclusters import bicluster, bicluster_profiles
from .classes import calibration, confusion, gene_stability, markers, roc
from .differential import p_values, sample_components, sample_quality, volcano
from .factors import consensus, loss, metagenes, rank_errors, rank_stability, usages
from .groups import gaps_by_group, pca_before_and_after
from .imputation import gaps, hidden_accuracy, missing_by_intensity, observed_and_filled
from .ranking import comparison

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
