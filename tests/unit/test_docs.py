"""The links in the repository's Markdown."""

import re

import pytest

from driver import REPOSITORY

PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md", "scenarios/**/*.md")
    for page in REPOSITORY.glob(pattern)
)


def prose(page):
    """The page without its fenced code, where `#` starts a comment and not a heading."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(write):
    links = "[a](#whats-up) [b](page.md#whats-up) [c](gone.md) [d](#comment)"
    page = write("page.md", f"# What's `up`\n\n```sh\n# comment\n```\n\n{links}\n")
    assert broken_links(page) == ["gone.md", "#comment"]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\| \[[^]]+\]\(docs/([\w-]+\.md)\)", prose(REPOSITORY / "README.md")))
    assert listed == {page.name for page in (REPOSITORY / "docs").glob("*.md")}
