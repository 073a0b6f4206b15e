"""Impute and analyse incomplete gene-expression matrices. Genes are rows; NaN is missing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__

if TYPE_CHECKING:
    from .bicluster.api import biclusters as biclusters
    from .errors import ConvergenceWarning as ConvergenceWarning
    from .errors import FallbackWarning as FallbackWarning
    from .errors import FileWarning as FileWarning
    from .errors import InputError as InputError
    from .errors import MissingCodeWarning as MissingCodeWarning
    from .evaluation.api import compare as compare
    from .factor.api import nmf as nmf
    from .factor.consensus import Consensus as Consensus
    from .factor.consensus import consensus as consensus
    from .factor.programs.api import programs as programs
    from .factor.programs.result import Programs as Programs
    from .factor.rank import RankChoice as RankChoice
    from .factor.rank import choose_rank as choose_rank
    from .factor.result import Factorisation as Factorisation
    from .imputation.api import impute as impute
    from .imputation.bisa_block import bisa_block as bisa_block
    from .imputation.multiple import multiple_imputations as multiple_imputations
    from .imputation.report import Report as Report
    from .imputation.streaming import impute_blocks as impute_blocks
    from .io.labels import read_labels as read_labels
    from .io.reading import read as read
    from .io.reading import read_table as read_table
    from .io.table import Table as Table
    from .io.writing import write as write
    from .isa import instruction_set as instruction_set
    from .isa import instruction_sets as instruction_sets
    from .isa import use_instruction_set as use_instruction_set
    from .selection.classification import Classification as Classification
    from .selection.ranking import GeneRanking as GeneRanking
    from .selection.ranking import rank_genes as rank_genes
    from .selection.validation import classify as classify
    from .threads import thread_count as thread_count

# Names load on first use, so that importing the package and `--help` stay quick.
_MODULES = {
    "Consensus": "factor.consensus",
    "Factorisation": "factor.result",
    "RankChoice": "factor.rank",
    "choose_rank": "factor.rank",
    "consensus": "factor.consensus",
    "nmf": "factor.api",
    "GeneRanking": "selection.ranking",
    "rank_genes": "selection.ranking",
    "Classification": "selection.classification",
    "classify": "selection.validation",
    "ConvergenceWarning": "errors",
    "FallbackWarning": "errors",
    "FileWarning": "errors",
    "InputError": "errors",
    "MissingCodeWarning": "errors",
    "Report": "imputation.report",
    "Table": "io.table",
    "biclusters": "bicluster.api",
    "bisa_block": "imputation.bisa_block",
    "compare": "evaluation.api",
    "impute": "imputation.api",
    "impute_blocks": "imputation.streaming",
    "instruction_set": "isa",
    "instruction_sets": "isa",
    "multiple_imputations": "imputation.multiple",
    "read": "io.reading",
    "read_labels": "io.labels",
    "read_table": "io.reading",
    "thread_count": "threads",
    "use_instruction_set": "isa",
    "write": "io.writing",
}
__all__ = sorted(_MODULES)
# Not yet in docs/api.md, which lists all of __all__.
_MODULES |= {"Programs": "factor.programs.result", "programs": "factor.programs.api"}


def __getattr__(name: str) -> Any:
    if name in ("distributed", "plot", "reports"):
        return import_module(f".{name}", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
