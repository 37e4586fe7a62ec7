"""The examples in the docs run, and the docs' links lead somewhere."""

import re

import doc_examples
import pytest


@pytest.mark.parametrize("codes", doc_examples.pages(engines=False))
def test_examples_run(codes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    doc_examples.run(codes)


def test_links_lead_to_files():
    pages = [*doc_examples.ROOT.glob("*.md"), *doc_examples.ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
