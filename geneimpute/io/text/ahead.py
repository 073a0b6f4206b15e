"""Parse a packed table's numbers on other threads while the rest is still being unpacked."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..._kernels import text as kernels
from ...core.runtime import Runtime
from ..content import BYTES_AT_ONCE, Bytes, padded
from ..options import ReadOptions
from .grid import NUMBER, START, Grid, Numbers


class ReadAhead:
    """It goes by the file's first piece. An error is left for the reader to meet, in its place."""

    def __init__(self, options: ReadOptions, run: Runtime) -> None:
        self.options, self.run = options, replace(run, threads=run.threads - 1)
        self.worker = ThreadPoolExecutor(1)
        self.wanted, self.bytes_done, self.rows_done = not options.encoding, 0, 0

    def advance(self, content: Bytes, size: int) -> None:
        if size >= BYTES_AT_ONCE and self.run.threads:
            self.worker.submit(self._step, content[: size + kernels.PADDING], len(content))

    def result(self, rows: Grid, columns: Sequence[int]) -> tuple[Numbers, int] | None:
        """Room for these rows' numbers, and how many are done, if just that was done ahead."""
        asked = rows.dialect(), rows.width, list(columns)
        if not self.rows_done or asked != (self.grid.dialect(), self.grid.width, self.columns):
            return None
        first = int(np.searchsorted(self.spans[: self.rows_done, START], rows.lines[0, START]))
        spans = self.spans[first : self.rows_done][: len(rows)]
        found = self.numbers.of(slice(first, first + len(rows)))
        same = np.array_equal(spans, rows.lines[: len(spans), :NUMBER])
        return (found, len(spans)) if same and len(found.values) == len(rows) else None

    def _step(self, text: Bytes, room: int) -> None:
        if not self.wanted:
            return
        if not self.rows_done:
            self.wanted = False  # and so it stays, if this is no text
            grid = Grid(padded(text[:BYTES_AT_ONCE].tobytes()), self.options, self.run)
            self.grid = grid.below(len(grid) // 2, width := grid.usual_width())
            wordy = np.isinf(self.grid.sample()[:-1]).sum(axis=0)
            self.columns = [at for at in range(1, width) if not wordy[at]]
            most = min(2 * len(grid) * room / BYTES_AT_ONCE, self.options.max_gb * 1e9 / 8 / width)
            self.numbers = Numbers.empty(int(most), len(self.columns))
            self.spans = np.empty((int(most), NUMBER), np.int64)
        # The last line may have more to come. A table of many words is likely a long report.
        lines = kernels.lines(text, self.bytes_done, len(text), self.run.isa)[0]
        rows, width = slice(self.rows_done, self.rows_done + len(lines) - 1), self.grid.width
        fits = rows.start < rows.stop <= len(self.spans)
        self.wanted = fits and len(self.columns) >= max(4, 0.8 * width)
        if self.wanted:
            self.grid.text, self.grid.lines = text, lines[:-1]
            self.grid.parse(slice(None), self.columns, width, self.numbers.of(rows))
            self.spans[rows] = lines[:-1, :NUMBER]
            self.bytes_done, self.rows_done = lines[-1, START], rows.stop
