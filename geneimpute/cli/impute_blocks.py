"""`geneimpute impute` for a matrix that stays on disk."""

from contextlib import ExitStack
from typing import Any

from ..core.report import envelope
from ..errors import OptionError
from ..imputation.sources.disk import impute_blocks
from ..io.options import listed
from ..io.output import is_page, write_json
from ..io.stores import check_target, created, opened, transposed
from .console import progress_bar
from .design import design_for
from .flags import number_or_text
from .inputs import Source


def fill_in_blocks(
    source: Source,
    dataset: str | None,
    outputs: tuple[str, str | None],
    report: str | None,
    labels: tuple[str | None, str | None],
    **arguments: Any,
) -> dict[str, Any]:
    """`outputs` are for the fills and their standard errors. Returns the report's facts."""
    for name in source.options.keys() - {"transpose", "missing", "encoding"}:
        raise OptionError(name, "does not apply to a matrix that is filled in blocks")
    if report and is_page(report):
        raise OptionError("report", "must be a JSON file for a matrix that is filled in blocks")
    missing: Any = source.missing
    if missing is None and (marks := listed(source.options.get("missing"))):
        missing = list(map(number_or_text, marks))
    paths = [path for path in outputs if path]
    with ExitStack() as stack:
        store = stack.enter_context(opened(source.path, dataset))
        for path in paths:
            check_target(path, source.path)
        arrays = [store.array]
        arrays += [stack.enter_context(created(path, store, path == paths[0])) for path in paths]
        if source.options.get("transpose", False) != store.is_anndata:
            arrays = list(map(transposed, arrays))
        values, out, errors = arrays[0], arrays[1], arrays[2] if outputs[1] else None
        design = design_for(range(values.shape[1]), *labels)
        progress = stack.enter_context(progress_bar())
        facts = impute_blocks(
            values, out, errors=errors, progress=progress, missing=missing, **design, **arguments
        )
    if report:
        write_json(report, envelope("impute", source.name) | facts)
    return facts
