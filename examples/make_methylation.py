"""Make betas.tsv.gz, visitors.tsv and clock.csv: a made-up methylation study of ageing.

600 sites of 150 people follow age, three kinds of blood cell, and their neighbouring sites. Twelve
more people were measured on a panel that lacks most sites. The clock is a ridge regression of age
on 60 sites. visitors_complete.tsv has what the whole array would have shown.
"""

from pathlib import Path

import numpy as np
import pandas as pd

SITES, COHORT, VISITORS, CLOCK = 600, 150, 12, 60
HERE = Path(__file__).parent

rng = np.random.default_rng(0)
ages = rng.uniform(20, 80, COHORT + VISITORS)
slopes = rng.normal(0, 0.012, (SITES, 1)) * (rng.random((SITES, 1)) < 0.3)
odds = rng.normal(0, 1.5, (SITES // 4, 1)).repeat(4, axis=0) + slopes * (ages - 50)
odds += rng.normal(0, 0.15, (SITES, 3)) @ rng.normal(size=(3, ages.size))
odds += rng.normal(0, 0.15, (SITES // 4, ages.size)).repeat(4, axis=0)
odds += rng.normal(0, 0.12, odds.shape)
sites = pd.Index([f"cg{number:08}" for number in range(1, SITES + 1)], name="site")
people = [f"donor{n:03}" for n in range(1, COHORT + 1)]
people += [f"visitor{n:02}" for n in range(1, VISITORS + 1)]
betas = pd.DataFrame(1 / (1 + np.exp(-odds)), sites, people).round(3)
cohort, visitors = betas.iloc[:, :COHORT], betas.iloc[:, COHORT:]

chosen = cohort.iloc[np.sort(np.argsort(-np.abs(slopes[:, 0]))[:CLOCK])]
centred = chosen.sub(chosen.mean(axis=1), axis=0).to_numpy()
weights = np.linalg.solve(centred @ centred.T + 0.3 * np.eye(CLOCK), centred @ ages[:COHORT])
clock = pd.Series(weights, chosen.index, name="weight")
clock["intercept"] = ages[:COHORT].mean() - weights @ chosen.mean(axis=1)
clock.round(3).to_csv(HERE / "clock.csv")

failed = cohort.mask(rng.random(cohort.shape) < 0.02)
failed.to_csv(
    HERE / "betas.tsv.gz", sep="\t", na_rep="NA", compression={"method": "gzip", "mtime": 0}
)
panel = visitors[rng.random(SITES) < 0.3]
panel.mask(rng.random(panel.shape) < 0.02).to_csv(HERE / "visitors.tsv", sep="\t", na_rep="NA")
visitors.loc[chosen.index].to_csv(HERE / "visitors_complete.tsv", sep="\t")
