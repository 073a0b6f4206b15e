"""The docs' tables are the recorded figures."""

import pytest

from benchmarks.figures import PAGES, recorded, with_tables


def test_a_marked_table_is_replaced_and_the_rest_kept():
    page = "Before\n<!-- a.b -->\n\n| old |\n|---|\n| 0 |\n\nAfter\n"
    made = with_tables(page, {"a.b": [{"x": "1", "y": "2"}]})
    assert made == "Before\n<!-- a.b -->\n\n| x | y |\n|---|---|\n| 1 | 2 |\n\nAfter\n"


@pytest.mark.parametrize("between", ["", "\n", "\n| old |\n|---|\n", "\n| old |\n|---|\n\n\n"])
def test_one_blank_line_parts_a_table_from_what_follows(between):
    made = with_tables(f"<!-- a.b -->\n{between}## Next\n", {"a.b": [{"x": "1"}]})
    assert made == "<!-- a.b -->\n\n| x |\n|---|\n| 1 |\n\n## Next\n"


@pytest.mark.parametrize("page", sorted(PAGES.glob("*.md")), ids=lambda page: page.name)
def test_pages_show_the_recorded_figures(page):
    assert with_tables(page.read_text(), recorded()) == page.read_text()
