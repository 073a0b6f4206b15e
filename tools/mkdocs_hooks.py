"""What the manual's site takes from the package and the docs folder. mkdocs.yml names this file."""

import inspect
import pkgutil
import re
from functools import cache
from pathlib import Path
from typing import Any

import griffe

REFERENCE_MARK = "<!-- reference -->"
PUBLIC_MODULES = ("", ".sklearn", ".reports", ".plot", ".distributed")
# Users meet these as results, and never import them.
RESULTS = (
    "geneimpute.bicluster.api.Biclusters",
    "geneimpute.bicluster.api.Bicluster",
    "geneimpute.imputation.methods.bisa.FillingBlock",
)
SHARED_ENTRY = re.compile(
    r"^(?P<names>\w+(, \**\w+)+)(?P<rest>( : .*)?\n(    .*\n)*)", re.MULTILINE
)
RELATIVE_LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]*)[^)]*\)")


class Docstrings(griffe.Extension):
    """Prepare the docstrings for griffe, which reads the source without importing it."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if isinstance(obj, griffe.Function) and obj.path in _members(""):
            # These get parts of their docstrings, and some defaults, on import.
            function = pkgutil.resolve_name(obj.path)
            text = inspect.getdoc(function) or ""
            for name, parameter in inspect.signature(function).parameters.items():
                if parameter.default is not parameter.empty:
                    obj.parameters[name].default = repr(parameter.default)
        # griffe would give every name of a shared entry the first one's type and default.
        obj.docstring.value = SHARED_ENTRY.sub(_separate_entries, text + "\n").rstrip()


def _separate_entries(entry: re.Match[str]) -> str:
    return "".join(name + entry["rest"] for name in entry["names"].split(", "))


def on_config(config: Any) -> None:
    pages = sorted(Path(config.docs_dir, "benchmarks").glob("*.md"))
    config.nav.append({"Benchmarks": [f"benchmarks/{page.name}" for page in pages]})


def on_page_markdown(markdown: str, page: Any, config: Any, **_: Any) -> str:
    folder = Path(page.file.abs_src_path).parent

    def within_site(link: re.Match[str]) -> str:
        """The site holds only docs/, so a link to the rest of the clone becomes text."""
        inside = (folder / link[2]).resolve().is_relative_to(Path(config.docs_dir).resolve())
        return link[0] if inside else link[1]

    if REFERENCE_MARK in markdown:
        markdown = markdown.replace(REFERENCE_MARK, _reference())
    return RELATIVE_LINK.sub(within_site, markdown)


def _reference() -> str:
    """A directive of mkdocstrings for each public name."""
    lines = []
    for suffix in PUBLIC_MODULES:
        lines += [f"## geneimpute{suffix}", *(f"::: {path}" for path in _members(suffix))]
    return "\n\n".join([*lines, "## Other results", *(f"::: {path}" for path in RESULTS)])


@cache
def _members(suffix: str) -> list[str]:
    """Where a module's public names are defined, functions first."""
    module = pkgutil.resolve_name(f"geneimpute{suffix}")
    members = sorted((getattr(module, name) for name in module.__all__), key=inspect.isclass)
    return [f"{member.__module__}.{member.__name__}" for member in members]
