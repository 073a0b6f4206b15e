"""Reports of results, as one self-contained HTML page or as JSON. See docs/reports.md.

Each function gives a `Document`, whose `write` method picks the format from the file's name.
"""

from .classification import classification_report, selection_report
from .differential import differential_report
from .document import Document
from .factorisation import bicluster_report, nmf_report, programs_report
from .imputation import comparison_report, imputation_report, new_samples_report

__all__ = [
    "Document",
    "bicluster_report",
    "classification_report",
    "comparison_report",
    "differential_report",
    "imputation_report",
    "new_samples_report",
    "nmf_report",
    "programs_report",
    "selection_report",
]
