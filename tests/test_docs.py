"""The manual keeps up with the code, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from nbprofile.findings.kinds import GROUPS
from nbprofile.report.cures import CURES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*/*.md")])


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text("utf-8"))
    return {re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_page_of_cures_has_every_kind_and_every_library_calls_snippet():
    page = (ROOT / "docs/cures.md").read_text("utf-8")
    kinds = {rule.kind for group in GROUPS for rule in group}
    codes = [each.code if isinstance(each.code, str) else each.code["torch"] for each in CURES]
    wanted = kinds | {code.partition("  #")[0] for code in codes if code}
    assert [each for each in wanted if f"`{each}`" not in page] == []
