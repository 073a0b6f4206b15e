"""tests/slow.txt names tests that exist, and gives them their mark."""

import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent
LISTED = [line for line in (TESTS / "slow.txt").read_text().splitlines() if line[0] != "#"]


def test_every_listed_test_exists():
    def exists(path, name):
        return (TESTS / path).exists() and f"def {name}(" in (TESTS / path).read_text()

    assert [line for line in LISTED if not exists(*line.split("::"))] == []


def test_the_mark_selects_the_listed_tests_of_a_file():
    path = "factor/test_nmf.py"
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "-m", "slow", TESTS / path]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    found = {line.removeprefix("tests/").partition("[")[0] for line in lines if "::" in line}
    assert found == {line for line in LISTED if line.startswith(path)} != set()
