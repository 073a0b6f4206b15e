"""Make expression.tsv: synthetic log2 intensities of 300 genes in 12 samples, with 5% missing."""

from pathlib import Path

import numpy as np

GENES, REPLICATES, GROUPS = 300, 4, ("control", "early", "late")

rng = np.random.default_rng(0)
samples = [f"{group}_{number + 1}" for group in GROUPS for number in range(REPLICATES)]
programmes = np.repeat(rng.normal(size=(3, len(GROUPS))), REPLICATES, axis=1)
programmes += 0.4 * rng.normal(size=programmes.shape)
values = rng.normal(8, 1.5, size=(GENES, 1)) + 0.7 * rng.normal(size=(GENES, 3)) @ programmes
values += 0.15 * rng.normal(size=values.shape)
values[rng.random(values.shape) < 0.05] = np.nan

lines = ["\t".join(["gene", *samples])]
for number, row in enumerate(values, 1):
    cells = ["NA" if np.isnan(value) else f"{value:.3f}" for value in row]
    lines.append("\t".join([f"G{number:03}", *cells]))
folder = Path(__file__).parent
(folder / "expression.tsv").write_text("\n".join(lines) + "\n")
(folder / "groups.tsv").write_text(
    "sample\tgroup\n" + "".join(f"{name}\t{name.partition('_')[0]}\n" for name in samples)
)
