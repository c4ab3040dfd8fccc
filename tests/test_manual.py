import re

import pytest

import batchmix as bm
from batchmix import schema, stored
from batchmix.cli.arguments import parser
from batchmix.options import NAMES
from batchmix_kernels.columns import STATUSES
from batchmix_kernels.solve import Model

from .manual import PAGES, ROOT, run_examples


# The page on clusters runs with the other tests that need Spark.
@pytest.mark.parametrize("page", [p for p in PAGES if p.stem != "clusters"], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_is_complete():
    text = (ROOT / "docs" / "reference.md").read_text()
    columns = [
        n
        for likelihood in (False, True)
        for n in schema.Results(Model(likelihood, transform="log"), True).schema.names
    ]
    commands = re.findall(r"^    (\w+)", parser().format_help(), re.MULTILINE)
    assert [
        name
        for name in (*bm.__all__, *NAMES, *STATUSES, *columns, *commands)
        if f"`{name}" not in text
    ] == []


def test_the_stored_format_is_documented():
    text = (ROOT / "docs" / "summaries.md").read_text()
    assert [name for name in stored.COLUMNS if name.rstrip("123456") not in text] == []
