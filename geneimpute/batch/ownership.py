"""Tell a batch's own files from a user's, so that it replaces only what it made."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import InputError
from ..io.output import SAMPLES_ENDING

_REPORT_START = b'{\n  "format_version": 1,\n  "kind": "batch"'


def not_ours(path: str) -> InputError:
    return InputError(
        f"{path} is not as a batch made it, so it is left alone: move it, or choose another folder"
    )


def starts_as(path: str, start: bytes) -> bool:
    """Also if it was cut off before the end of `start`."""
    with open(path, "rb") as file:
        return start.startswith(file.read(len(start)))


def retired_name(report: str) -> str:
    folder, name = os.path.split(report)
    return os.path.join(folder, f".{name.removesuffix('.json')}.old")


def check_report(report: str) -> None:
    """Refuse a file of that name that is no batch's report."""
    with suppress(FileNotFoundError):
        if not starts_as(report, _REPORT_START) and not _recorded_sizes(report):
            raise not_ours(report)


def retire_report(report: str) -> None:
    """Hide it: it no longer says that the result is current, but still says whose it is."""
    check_report(report)
    with suppress(FileNotFoundError):
        os.replace(report, retired_name(report))


def _recorded_sizes(report: str) -> dict[str, int]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads(Path(report).read_bytes())["output_bytes"])
    return {}


def check_replaceable(output: str, report: str, save: Callable[[str], None]) -> None:
    """Refuse a file that is neither as the last report has it, nor the start of the new result.

    The second kind is what a kill or a cut leaves. `save` writes the new result under any name.
    """
    sizes = _recorded_sizes(report) or _recorded_sizes(retired_name(report))
    unknown = [
        ending
        for ending in ("", SAMPLES_ENDING)
        if os.path.exists(output + ending) and os.path.getsize(output + ending) != sizes.get(ending)
    ]
    if not unknown:
        return
    with TemporaryDirectory() as folder:
        trial = os.path.join(folder, os.path.basename(output))
        save(trial)
        for ending in unknown:
            new = Path(trial + ending)
            if not new.exists() or not new.read_bytes().startswith(
                Path(output + ending).read_bytes()
            ):
                raise not_ours(output + ending)
