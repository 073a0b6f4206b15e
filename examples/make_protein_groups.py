"""Write proteinGroups.txt and design.tsv: a made-up label-free study, laid out as MaxQuant does.

Of 400 proteins, P001 to P030 change between control and treated. The first six of those are
switched off by the treatment. Each of four donors gave one sample to each group.
"""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
samples = [f"{group}_{donor}" for group in ("control", "treated") for donor in range(1, 5)]
levels = rng.normal(25, 2, (400, 1))
levels[:6] = rng.normal(27, 1, (6, 1))
logs = levels + np.tile(rng.normal(0, 0.2, (400, 4)), 2) + rng.normal(0, 0.25, (400, 8))
logs[:6, 4:] -= 8
logs[6:30, 4:] += rng.choice([-1, 1], (24, 1)) * rng.uniform(1, 2.5, (24, 1))
# Unequal loading, and then a soft detection limit, under which MaxQuant writes zero.
logs += rng.normal(0, 0.3, 8)
intensities = np.where(logs + 0.3 * rng.logistic(size=logs.shape) < 23, 0, 2**logs).round(-3)

names = [f"P{number:03}" for number in range(1, 401)]
table = pd.DataFrame({"Protein IDs": names, "Majority protein IDs": names})
table["Gene names"] = [f"GENE{number}" for number in range(1, 401)]
table[[f"LFQ intensity {sample}" for sample in samples]] = intensities.astype(np.int64)
table["Reverse"] = ["+" * (row >= 397) for row in range(400)]
table["Potential contaminant"] = ["+" * (392 <= row < 397) for row in range(400)]
table.to_csv(Path(__file__).with_name("proteinGroups.txt"), sep="\t", index=False)

design = pd.DataFrame([[sample, *sample.split("_")] for sample in samples])
design.columns = ["sample", "group", "donor"]
design.to_csv(Path(__file__).with_name("design.tsv"), sep="\t", index=False)
