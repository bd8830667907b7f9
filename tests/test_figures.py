"""`make figures` rewrites the marked blocks of the docs, and nothing else."""

import importlib
import pkgutil
import re
import sys

import click
import pytest
from click.testing import CliRunner

from support import ROOT

PAGE = """# Page

<!-- figures:accuracy -->
old
<!-- /figures -->

Prose.

<!-- figures:workout -->
<!-- /figures -->
"""


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    return importlib.import_module("figures")


@pytest.fixture
def page(figures, tmp_path, monkeypatch):
    """Return a page with two blocks, in a project whose README has the headline block."""
    monkeypatch.setattr(figures, "ROOT", tmp_path)
    monkeypatch.setattr(figures, "PAGES", ("README.md", "page.md"))
    (tmp_path / "README.md").write_text("Start.\n<!-- figures:headline -->\n<!-- /figures -->\nEnd.\n")
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def run_groups(figures, monkeypatch, groups, *options):
    """Run the command with `groups`, a dict from group name to a stand-in function."""
    functions = {figures.BENCHMARKS[name]: function for name, function in groups.items()}
    with monkeypatch.context() as patches:
        patches.setattr(pkgutil, "resolve_name", functions.get)
        return CliRunner().invoke(figures.main, [*groups, *options])


def test_only_the_named_block_is_replaced_and_a_second_write_changes_nothing(figures, page):
    for _ in range(2):
        figures.write_figure(page.parent, "accuracy", figures.Figure(r"Method \1.", "|5°|"), "a CPU")
        expected = PAGE.replace("old", "Method \\1.\n\n|5°|\n\n*Group `accuracy`, on a CPU.*")
        assert page.read_text(encoding="utf-8") == expected


def test_each_group_keeps_one_headline_in_a_fixed_order(figures, page):
    for group, headline in (("workout", "Fast."), ("accuracy", "Old."), ("accuracy", "New.")):
        figures.write_figure(page.parent, group, figures.Figure("", "", headline), "a CPU")
    assert page.with_name("README.md").read_text().splitlines() == [
        "Start.",
        "<!-- figures:headline -->",
        "- New. <!-- accuracy -->",
        "- Fast. <!-- workout -->",
        "<!-- /figures -->",
        "End.",
    ]


@pytest.mark.parametrize("text", ["No markers.\n", PAGE.replace("<!-- /figures -->", "", 1)])
def test_a_missing_marker_is_an_error_and_no_prose_is_lost(figures, page, text):
    page.write_text(text)
    with pytest.raises(click.ClickException, match="figures:accuracy"):
        figures.write_figure(page.parent, "accuracy", figures.Figure("Method.", "|a|"), "a CPU")
    assert page.read_text() == text


def test_a_failing_group_keeps_its_block_and_does_not_stop_the_next(figures, page, monkeypatch):
    groups = {"accuracy": lambda _: 1 / 0, "workout": lambda _: figures.Figure("Method.", "|new|")}
    result = run_groups(figures, monkeypatch, groups)
    assert result.exit_code == 1
    assert "these benchmarks failed: accuracy\n" in result.output
    assert re.search(r"old.*\|new\|.* cores of .*LiteRT \d", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("options", [["--quick"], ["--model", "other.poseclock"]])
def test_a_quick_run_or_another_model_is_printed_and_not_written(figures, page, monkeypatch, options):
    result = run_groups(figures, monkeypatch, {"accuracy": lambda _: figures.Figure("Method.", "|new|")}, *options)
    assert result.exit_code == 0
    assert "|new|" in result.output
    assert page.read_text() == PAGE


def test_the_docs_have_exactly_one_block_for_each_group(figures):
    text = "".join((ROOT / name).read_text(encoding="utf-8") for name in figures.PAGES)
    assert sorted(re.findall(r"^<!-- figures:(\S+) -->$", text, re.MULTILINE)) == sorted(
        [*figures.FIGURE_GROUPS, "headline"]
    )
    for name in (*figures.FIGURE_GROUPS, "headline"):
        figures.find_block(ROOT, name)


def test_every_benchmark_and_ablation_target_exists(figures):
    for target in figures.BENCHMARKS.values():
        assert callable(pkgutil.resolve_name(target))
    for patches in importlib.import_module("ablations").PATCHES.values():
        for target in patches:
            pkgutil.resolve_name(f"poseclock_train.{target}")
