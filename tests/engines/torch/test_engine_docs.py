"""The examples in the docs that need an engine run."""

import doc_examples
import pytest


@pytest.mark.parametrize("codes", doc_examples.pages(engines=True))
def test_examples_run(codes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    doc_examples.run(codes)
