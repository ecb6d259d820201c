"""Every public name has an example that runs, and the reference page is current."""

import doctest
import inspect
import runpy
from pathlib import Path

import pytest

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))
PUBLIC = {f"{module}.{name}": value for module, name, value in GENERATOR["public_objects"]()}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, names = PUBLIC[name], {}
    exec(f"{GENERATOR['IMPORTS']}from {name.rpartition('.')[0]} import *", names)
    found = doctest.DocTestFinder().find(value, name, inspect.getmodule(value), globs=names)
    assert any(test.examples for test in found)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert [test.name for test in found if runner.run(test).failed] == []


def test_the_page_is_current():
    written = GENERATOR["PAGE"].read_text("utf-8")
    assert written == GENERATOR["page"](), "run python docs/make_reference.py"
