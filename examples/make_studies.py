"""Make study_a.tsv, study_b.tsv and study_sheet.tsv: two synthetic array studies of relapse."""

from pathlib import Path

import numpy as np
import pandas as pd

GENES, MARKERS, SIZES = 400, 25, {"a": 90, "b": 40}

rng = np.random.default_rng(0)
names = [f"RISK{n}" if n <= MARKERS else f"G{n:03}" for n in range(1, GENES + 1)]
levels, modules = rng.normal(8, 1.5, (GENES, 1)), rng.normal(0, 0.25, (GENES, 4))
effects = np.r_[
    rng.choice([-1, 1], MARKERS) * rng.uniform(0.2, 0.8, MARKERS), [0] * (GENES - MARKERS)
]
folder, sheets = Path(__file__).parent, []
for study, size in SIZES.items():
    relapsed = rng.random(size) < 0.3
    values = levels + modules @ rng.normal(size=(4, size)) + rng.normal(0, 0.6, (GENES, size))
    values += np.outer(effects, relapsed + rng.normal(0, 0.25, size))
    if study == "b":  # another platform: a narrower scale, and probes of other strengths
        values = 0.6 * (values + rng.normal(0, 0.2, (GENES, 1))) + 1
    values[rng.random(values.shape) < 0.02] = np.nan
    samples = pd.Index([f"{study.upper()}{n:02}" for n in range(1, size + 1)], name="sample")
    table = pd.DataFrame(values, pd.Index(names, name="gene"), samples)
    table.to_csv(folder / f"study_{study}.tsv", sep="\t", float_format="%.2f", na_rep="NA")
    sheets.append(pd.Series(np.where(relapsed, "relapse", "well"), samples, name="class"))
pd.concat(sheets).to_csv(folder / "study_sheet.tsv", sep="\t")
