"""The number parser and printer, against Python's own, on every instruction set."""

import sys
from decimal import Decimal

import numpy as np
import pytest

import geneimpute as gi


def parsed(folder, texts):
    path = folder / "numbers.tsv"
    # A number far enough into its line is read as one vector.
    rows = (f"g{'1.' * (row % 4 * 6)}\t{text}\n" for row, text in enumerate(texts))
    path.write_text("gene\ts\n" + "".join(rows))
    return gi.read_table(path).values[:, 0]


def printed(folder, values):
    gi.write(values[:, None], folder / "out.tsv")
    return [line.split("\t")[1] for line in (folder / "out.tsv").read_text().splitlines()[1:]]


def any_finite(dtype, count=20_000):
    """Random bit patterns, every power of two and of ten, and the neighbours of those."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    twos = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    tens = np.array([f"1e{power}" for power in range(-37, 39)], dtype)
    edges = np.concatenate([twos, tens])
    bits = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    values = [bits, edges, np.nextafter(edges, 0), np.nextafter(edges, info.max), [info.max, 0]]
    for digits in (0, 3, 8, 9, 16):
        values.append(
            (rng.normal(size=count // 4) * 10 ** rng.uniform(-5, 8, count // 4)).round(digits)
        )
    wholes = rng.integers(10**7, size=count // 4) // 10 ** rng.integers(7, size=count // 4)
    values += [(wholes + step).round(8) for step in (-1e-8, 1e-8, 0.5)]
    values = np.concatenate(values, dtype=dtype)
    return values[np.isfinite(values)]


@pytest.mark.parametrize("layout", ["{!r}", "{:.3f}", "{:.17e}", "{:.25E}", "{:+.8g}"])
def test_parsing_is_correctly_rounded(tmp_path, isa, layout):
    texts = [layout.format(value) for value in any_finite(np.float64, 4000).tolist()]
    texts = [text for text in texts if np.isfinite(float(text))]
    assert parsed(tmp_path, texts).tobytes() == np.array(list(map(float, texts))).tobytes()


def test_ties_and_odd_spellings(tmp_path, isa):
    texts = [
        *("9007199254740993", "9007199254740995", "9007199254740993." + "0" * 900 + "1"),
        *("2.4703282292062327e-324", "2.4703282292062328e-324", "1e-999", "0e999", "-0", "-0.0"),
        *(".5", "5.", "-.5", "+5", "007", "1E+02", "0." + "0" * 50 + "1", "1" + "0" * 30),
    ]
    assert parsed(tmp_path, texts).tobytes() == np.array(list(map(float, texts))).tobytes()


@pytest.mark.parametrize(
    "text", ["1.2.3", "1e", "e5", "1e5.5", "--1", "1-", "0x10", "1_0", "1 2", "1e999", "+", "1:5"]
)
def test_what_is_no_number_is_refused(tmp_path, text):
    for spelling in (text, "1234567" + text if text[0] == "1" else text):
        with pytest.raises(gi.InputError, match="line 5"):
            parsed(tmp_path, ["1.5", "2.5", "3.5", spelling, "4.5"])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_printing_gives_the_shortest_digits(tmp_path, isa, dtype):
    values = any_finite(dtype)
    texts = printed(tmp_path, values)
    assert np.array(texts, dtype).tobytes() == values.tobytes()
    if sys.platform == "darwin":
        # Without to_chars for floats, a power of two can take one digit more than it needs.
        values = values[np.abs(np.frexp(values)[0]) != 0.5]
        texts = printed(tmp_path, values)
    assert list(map(Decimal, texts)) == [Decimal(str(value)) for value in values]


def test_notation(tmp_path):
    values = np.array([0, -0.0, 12, 0.25, 1e-4, 1e-5, 123456789012.5, 1e16, np.nan])
    expected = ["0", "-0", "12", "0.25", "0.0001", "1e-05", "123456789012.5", "1e+16", "NA"]
    assert printed(tmp_path, values) == expected
