"""Make series_matrix.txt: synthetic tumours of three subtypes, laid out as GEO would give them."""

from pathlib import Path

import numpy as np

PROBES, PER_SUBTYPE, SUBTYPES = 250, 12, ("A", "B", "C")

rng = np.random.default_rng(0)
subtype = np.repeat(np.arange(len(SUBTYPES)), PER_SUBTYPE)
markers = 1.5 * (rng.random((PROBES, len(SUBTYPES))) < 0.06)
values = rng.normal(8, 1.5, size=(PROBES, 1)) + markers[:, subtype]
values += 0.3 * rng.normal(size=(PROBES, 4)) @ rng.normal(size=(4, subtype.size))
values += 0.4 * rng.normal(size=values.shape)
values[rng.random(values.shape) < 0.04] = np.nan


def line(name: str, cells: list[str]) -> str:
    return "\t".join([name, *(f'"{cell}"' for cell in cells)])


samples = [f"SAMPLE{number + 1:02}" for number in range(subtype.size)]
lines = [
    line("!Series_title", ["Synthetic tumours"]),
    line("!Series_summary", ["Three subtypes, with 4% of the values missing"]),
    line("!Sample_geo_accession", samples),
    line("!Sample_platform_id", ["unknown"] * len(samples)),
    line("!Sample_characteristics_ch1", [f"subtype: {SUBTYPES[at]}" for at in subtype]),
    "!series_matrix_table_begin",
    line('"ID_REF"', samples),
]
for number, row in enumerate(values, 1):
    cells = ["null" if np.isnan(value) else f"{value:.2f}" for value in row]
    lines.append("\t".join([f'"P{number:03}"', *cells]))
lines.append("!series_matrix_table_end")
(Path(__file__).parent / "series_matrix.txt").write_text("\n".join(lines) + "\n")
