"""The flags that several subcommands take: a constant for one, a base class for those that act."""

import os
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast

import click
import numpy as np

import geneimpute as gi

from .._system.files import STREAM
from ..abundance.preparation import NORMALISATION, WITHIN, normalise, valid_genes
from ..core import runtime
from ..core.design import FOUND, Labels, labels_of
from ..core.intake import intake
from ..core.matrix import Matrix
from ..errors import InputError, OptionError, renaming_option
from ..io.labels import BATCH_HEADINGS, read_labels
from ..io.options import LISTS, ReadOptions, read_options
from ..io.reading import read_table
from ..io.table import Table
from .console import say
from .flags import Subcommand, argument, flag, flag_of, flags_of
from .paths import MATRIX_INPUT, OUTPUT, REPORT_OUTPUT, Prefix, claim_input

Kind = TypeVar("Kind")
AnyMatrix = TypeVar("AnyMatrix", bound=Matrix)

# Of a sample sheet that is given for one of these options, the column with such a heading is meant.
HEADINGS = {
    "batches": BATCH_HEADINGS,
    "subjects": ("pair", "subject", "patient", "donor"),
    "patients": ("patient", "subject", "donor"),
}
_MAKERS = {"Model": "impute", "Factorisation": "nmf", "Programs": "nmf", "Classifier": "classify"}
_PLACES = {"total": "in all", "any": "in at least one group", "each": "in each group"}
_NORMALISED = {
    "median": "Samples were normalised to one median.",
    "ratio": "Samples were normalised by their median ratio to the genes' means.",
}
_CLASSES = (
    "a table, which is matched by sample name, a CLS file, or the name of a sample annotation"
)
WHERE = "a label file, or the name of a column of the sheet or of an annotation in INPUT"


def is_file(given: str) -> bool:
    return given == STREAM or (os.path.exists(given) and not os.path.isdir(given))


def labels_flag(help: str, *spellings: str, **settings: Any) -> Any:
    """A name, or a file, which no output can then replace."""

    def claimed(name: str, given: Any) -> Any:
        for path in filter(is_file, given if isinstance(given, tuple) else [given]):
            claim_input(path)
        return given

    return flag(help, *spellings, parse=claimed, **{"metavar": "FILE|NAME"} | settings)


def prefix_flag(contents: str, h5ad: bool = False) -> Any:
    help = f"Write {contents}. End PREFIX in .csv for CSV, or name a folder."
    return flag(help, "-o", metavar="PREFIX", parse=lambda _, given: Prefix.of(given, h5ad))


SEED = flag_of(runtime.SEED, help="Seed of every random choice.")
REPORT = flag(
    "Write a report: a page with pictures if FILE ends in .html, else its facts as JSON.",
    type=REPORT_OUTPUT,
)
SAVE_MODEL = flag("Keep the fitted model, for new samples.", type=OUTPUT)
INCLUDE_COHORT = flag(
    "With --save-model: also keep the training samples' names, values and scores.", is_flag=True
)
CLASSES = labels_flag(f"Each sample's class: {_CLASSES}.", "--labels", "--groups", required=True)
KNOWN_CLASSES = labels_flag(
    f"Known classes, to show beside the results and not to find them: {_CLASSES}.",
    *("--labels", "--groups"),
)


def load_as(path: str, kind: type[Kind]) -> Kind:
    """The model in a file, which must be of this kind."""
    if not isinstance(model := gi.load(path), kind):
        made, wanted = _MAKERS[type(model).__name__], _MAKERS[kind.__name__]
        raise InputError(f"{path} holds a model from {made}, but this needs one from {wanted}")
    return model


class Reading(Subcommand):
    reading: dict[str, Any] = flags_of(ReadOptions, "Reading the input", lists=LISTS)


class OfMatrix(Reading):
    input: str = argument(type=MATRIX_INPUT)

    @property
    def source(self) -> str:
        """For a report, which may be passed on: it tells nothing of the user's folders."""
        return "standard input" if self.input == STREAM else click.format_filename(self.input, True)

    @property
    def missing(self) -> list[float] | None:
        """The library's argument of that name."""
        return read_options(self.reading).codes_to_find()

    def read(self, path: str | None = None) -> Table:
        """The matrix, with its units and codes settled. `path` reads another one alike."""
        return self.taken_in(self.read_new(path))

    def read_new(self, path: str | None = None) -> Table:
        """Samples for a model, which knows their codes."""
        return read_table(path or self.input, threads=self.threads, **self.reading)

    def taken_in(self, matrix: AnyMatrix) -> AnyMatrix:
        """Its codes include the numbers that reading made gaps, since a model must know them."""
        zero_is_gap = isinstance(matrix, Table) and matrix.annotations.zero_is_gap
        marks = read_options(self.reading).gap_numbers(zero_is_gap)
        taken = intake(matrix, self.reading.get("units"), self.missing)
        return cast(AnyMatrix, taken.with_facts(known=(taken.units, taken.codes.along_with(marks))))


class Labelled(Reading):
    label_column: str | None = flag("The label file's column, if it has several.", metavar="NAME")

    def labels_for(
        self, matrix: Matrix, option: str, sheet: str | None = None, column: str | None = None
    ) -> Any:
        """What the flag `option` names: a file, a column of the file `sheet`, or an annotation."""
        if (given := getattr(self, option)) is None:
            return None
        if is_file(given):
            return self.labels_in(given, matrix, column or HEADINGS.get(option, self.label_column))
        if sheet is not None and os.path.isfile(sheet):
            try:
                with renaming_option("label_column", option):
                    return self.labels_in(sheet, matrix, given)
            except OptionError:
                if not matrix.sample_notes():
                    raise
        if not matrix.sample_notes():
            raise OptionError(option, f"names the file '{given}', which does not exist")
        try:
            return labels_of(given, matrix, option)
        except OptionError as error:
            raise OptionError(option, f"is not a file, so it {error.problem}") from None

    def labels_in(self, path: str, matrix: Matrix, column: Any) -> list[str]:
        samples = range(matrix.values.shape[1]) if matrix.samples is None else matrix.samples
        return read_labels(path, samples, column, self.reading.get("encoding"))


class Designed(Labelled):
    groups: str | None = labels_flag(f"Each sample's group: {_CLASSES}.")
    batches: str | None = labels_flag(
        f"Each sample's platform, plex or study: {WHERE}. 'found' takes what the gaps show."
    )
    batch_column: str | None = flag(
        "The column of the batches' file, if it has several.", metavar="NAME"
    )

    def design(self, matrix: Matrix) -> dict[str, Any]:
        """The arguments `groups` and `batches` of the library's functions."""
        groups = self.labels_for(matrix, "groups")
        if self.batches and self.batches.lower() == FOUND and not is_file(self.batches):
            return {"groups": groups, "batches": FOUND}
        batches = self.labels_for(matrix, "batches", self.groups, self.batch_column)
        return {"groups": groups, "batches": batches}


def _count_or_share(name: str, text: str) -> float:
    if text.isdecimal():
        return int(text)
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise OptionError(name, f"must be a count such as 3, or a share such as 70%: {text}")
    return share


class Prepared(OfMatrix):
    """The matrix is filtered and normalised before it is filled or tested."""

    min_valid: float | None = flag(
        "First drop the genes with fewer values than this count, or share of the samples.",
        metavar="N|P%",
        parse=_count_or_share,
    )
    valid_in: str | None = flag_of(
        WITHIN,
        help="Count in all samples, in any one group, or in each.  [default: any, given groups]",
    )
    normalise: str | None = flag_of(
        NORMALISATION,
        *("--normalise", "--normalize"),
        help="First bring the samples to one median, of their values or of their ratios to each "
        "gene's mean. Ratios are safer if some samples have many more gaps.",
    )

    def check_preparation(self) -> None:
        if self.valid_in and self.min_valid is None:
            raise OptionError("valid_in", "needs `min_valid`")

    def prepare(self, table: Table, groups: Labels) -> tuple[Table, list[str]]:
        """The table, and a sentence for each step that was asked for."""
        steps = []
        if self.min_valid is not None:
            within = self.valid_in or ("total" if groups is None else "any")
            with renaming_option("within", "valid_in"):
                kept = valid_genes(table, self.min_valid, groups, within=within)
            if not kept.any():
                raise OptionError("min_valid", "leaves no gene")
            least = self.min_valid
            amount = (
                f"{least} value(s)" if isinstance(least, int) else f"{100 * least:g}% of values"
            )
            steps.append(
                f"Of {kept.size:,} genes, the {kept.sum():,} with at least {amount} "
                f"{_PLACES[within]} were kept."
            )
            table = table.only_genes(np.flatnonzero(kept))
        if self.normalise:
            table = replace(table, values=normalise(table, self.normalise).values)
            steps.append(_NORMALISED[self.normalise])
        return table, steps


class OnCluster(Subcommand):
    workers: int | None = flag("Run on N local Dask workers.", type=int, metavar="N")
    scheduler: str | None = flag("Run on this Dask cluster.", metavar="ADDRESS")

    @cached_property
    def executor(self) -> Executor | None:
        """The cluster that was asked for, from its first use until the command ends."""
        if self.workers is None and self.scheduler is None:
            return None
        connection = gi.distributed.connect(self.scheduler, workers=self.workers)
        cluster = click.get_current_context().with_resource(connection)
        if not cluster.client.nthreads():
            say(f"Waiting for workers to join {self.scheduler}.")
        return cluster
