import doctest
import re

import pytest

import batchmix as bm
from batchmix.cli.arguments import parser
from batchmix.spec.options import NAMES
from batchmix.tasks import summary_format
from batchmix_kernels.model.columns import STATUSES, TABLE

from .manual import PAGES, ROOT, run_examples

REFERENCE = (ROOT / "docs" / "reference.md").read_text()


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
    named = set(re.findall(r"`(\w+)[`(]", REFERENCE))
    commands = re.findall(r"^    (\w+)", parser().format_help(), re.MULTILINE)
    assert {*bm.__all__, *NAMES, *STATUSES, *commands} - named == set()


def test_the_reference_lists_the_declared_columns():
    def row(column):
        methods = (
            ["not `components`"]
            if len(column.methods) == 3 and "components" not in column.methods
            else [f"`{m}`" for m in column.methods]
        )
        given = ", ".join(methods + [f"`{column.needs}`"] * bool(column.needs))
        return f"| `{column.name}` | {given} | {column.meaning} |"

    table = "\n".join(map(row, TABLE))
    assert table in REFERENCE, table


def test_the_stored_format_is_documented():
    named = re.findall(r"`(\w+)`", (ROOT / "docs" / "summaries.md").read_text())
    assert set(summary_format.COLUMNS) - set(named) == {f"summary_sum{k}" for k in range(2, 6)}


@pytest.mark.parametrize("name", bm.__all__)
def test_each_call_has_an_example_that_runs(name):
    (example,) = doctest.DocTestFinder().find(
        getattr(bm, name), globs={n: getattr(bm, n) for n in bm.__all__}
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text()
    packages = ROOT / "batchmix", ROOT / "kernels" / "batchmix_kernels"
    named = re.findall(r"`([\w/]+\.py)`", text)
    assert len(named) > 30
    absent = [name for name in named if not any(any(p.rglob(name)) for p in packages)]
    assert [name for name in absent if not (ROOT / name).exists()] == []
