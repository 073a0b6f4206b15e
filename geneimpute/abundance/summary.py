"""What a test says besides its table, and what the command and the page read from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import eigh

from ..arrays import Doubles
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..errors import InputError, some_of
from .preparation import column_medians
from .study import Study

# Even if a quarter of the genes rise, the median t stays under this. Among so many genes, chance
# moves it by about 0.1.
SHIFTED_T = 0.5
FEWEST_FOR_A_SHIFT = 150
# The samples' quality is measured on about so many genes.
QUALITY_GENES = 500
# The median of |z| for a standard normal z.
MEDIAN_SIZE = 0.6745


def study_facts(study: Study, matrix: Matrix, run: Runtime) -> dict[str, Any]:
    """For `attrs`, which pandas copies and compares, so they are plain and hold no NaN."""
    plan, model, prior = study.plan, study.plan.model, study.engine.priors[0]
    scatter = prior.gene_scatter + prior.group_scatter / prior.ratios.size
    curve = study.engine.detection
    facts = {
        "contrasts": [list(contrast.words) for contrast in plan.contrasts],
        "groups": dict(zip(plan.group_names, np.bincount(plan.groups).tolist(), strict=True)),
        "formula": f"~ {' + '.join(model.terms) or 1}",
        "adjusted_for": [name for name in model.frame if name not in model.named],
        "subjects": None if plan.subjects is None else int(plan.subjects.max()) + 1,
        "left_out": model.left_out,
        "prior_df": float(1 / scatter) if scatter else np.inf,
        "variance_ratios": dict(zip(plan.group_names, prior.ratios.tolist(), strict=True)),
        "detection": curve and {name: np.array(x).tolist() for name, x in vars(curve).items()},
        "found_batches": [model.samples[each].tolist() for each in study.found_batches],
    }
    return facts | _quality(study, matrix, run)


def _quality(study: Study, matrix: Matrix, run: Runtime) -> dict[str, Any]:
    """By sample: its share of gaps, its shift from the genes' means, its noise over what the model
    expects, its first two principal components and, for counts, its depth."""
    plan, rows = study.plan, study.sample[study.genes.levels[study.sample].argsort()]
    genes = study.genes.take(rows[:: rows.size // QUALITY_GENES + 1])
    means, variances = study.engine.predict(genes, run)
    errors = genes.values - means
    with np.errstate(invalid="ignore"):
        surprises = np.abs(errors - column_medians(errors)) / np.sqrt(variances)
    centred = genes.values - genes.levels[:, None]
    scores, shares = principal_components(np.where(centred == centred, centred, 0))
    figures = {
        "missing": study.missing_shares,
        "shift": column_medians(centred),
        "noise": column_medians(surprises) / MEDIAN_SIZE,
        "PC1": scores[:, 0],
        "PC2": scores[:, 1],
    } | ({} if study.depths is None else {"depth": study.depths})
    names = range(matrix.values.shape[1]) if matrix.samples is None else matrix.samples
    samples: dict[str, list[Any]] = {
        "sample": [str(names[at]) for at in plan.model.samples.tolist()],
        "group": [plan.group_names[at] for at in plan.groups],
    }
    samples |= {
        name: [x if x == x else None for x in each.tolist()] for name, each in figures.items()
    }
    return {"samples": samples, "component_shares": shares.tolist()}


def notes(study: Study, scale_sentence: str) -> list[str]:
    """Sentences on how the values and the design were read."""
    model, said = study.plan.model, [scale_sentence, *study.plan.notes]
    for name in model.named:
        if name not in model.factors:
            said.append(f"'{name}' is taken for a quantity. For categories, write C({name}).")
    for contrast in study.plan.contrasts:
        if any(contrast.name in term.split(":") for term in model.terms if ":" in term):
            said.append(
                f"'{contrast.name}' is part of an interaction, so it is tested where the other "
                "factors have their first level, or are 0."
            )
    return said


def cautions(study: Study, tables: list[Any]) -> list[str]:
    """Sentences on samples that were left out or need normalising, and on batches not given."""
    said = [
        f"{len(names)} sample(s) {reason} were left out: {some_of(names)}."
        for reason, names in study.plan.model.left_out.items()
    ]
    for contrast, table in zip(study.plan.contrasts, tables, strict=True):
        changes, errors, on_off = (table[name].to_numpy() for name in ("log2fc", "se", "on_off"))
        kept = study.sample[np.isfinite(changes[study.sample]) & ~on_off[study.sample]]
        t = changes[kept] / errors[kept]
        if t.size >= FEWEST_FOR_A_SHIFT and abs(np.median(t)) > SHIFTED_T:
            said.append(
                f"The median gene has a log2 fold change of {np.median(changes[kept]):+.2f} in "
                f"{contrast.name}. Unless most genes do change, normalise the samples."
            )
    if len(study.found_batches):
        said.append(
            f"The gaps follow {len(study.found_batches)} set(s) of samples, as plexes or "
            "platforms make them. Those gaps were not taken for changes, but the values are "
            "corrected only for batches that you give."
        )
    return said


def facts_of(table: Any) -> dict[str, Any]:
    if "contrasts" not in getattr(table, "attrs", {}):
        raise InputError("the table must be the result of differential, with its attrs")
    return dict(table.attrs)


def by_contrast(table: Any) -> Iterator[tuple[list[str], Any]]:
    """Each contrast's group and reference, or its one term; and its rows."""
    for words in facts_of(table)["contrasts"]:
        rows = table[table["contrast"] == " vs ".join(words)] if "contrast" in table else table
        yield words, rows


def is_f_test(rows: Any) -> bool:
    return "F" in rows and bool(rows["F"].notna().any())


def summary(rows: Any, fdr: float) -> dict[str, Any]:
    """The counts of one contrast. The hits of an F-test are neither up nor down."""
    hits = rows[rows["q"] < fdr]
    return {
        "tested": int(rows["p"].notna().sum()),
        "changed": len(hits),
        "up": int((hits["log2fc"] > 0).sum()),
        "down": int((hits["log2fc"] < 0).sum()),
        "on_off": int(hits["on_off"].sum()),
        "untested": rows["reason"][rows["p"].isna()].value_counts().to_dict(),
    }


def principal_components(values: Doubles) -> tuple[Doubles, Doubles]:
    """Samples x 2 scores of a complete matrix, and their shares of the variance."""
    centred = values - values.mean(axis=1, keepdims=True)
    wide = len(centred) < centred.shape[1]
    products = centred @ centred.T if wide else centred.T @ centred
    count = min(len(products), 2)
    squares, axes = eigh(products, subset_by_index=(len(products) - count, len(products) - 1))
    scores = np.zeros((values.shape[1], 2))
    scores[:, :count] = (centred.T @ axes if wide else axes * np.sqrt(squares.clip(0)))[:, ::-1]
    return scores, (scores**2).sum(axis=0) / (products.trace() or 1)
