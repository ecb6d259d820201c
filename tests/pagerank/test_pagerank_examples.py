"""The two PageRank examples, and those of docs/pagerank.md, run and find what they should."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from fastppr.cli import main

ROOT = Path(__file__).parents[2]


def run(monkeypatch, capsys, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_retrieval_reaches_the_second_hop(monkeypatch, capsys):
    lines = run(monkeypatch, capsys, "retrieve_passages.py").splitlines()
    assert lines[1].endswith("Warsaw stands on the Vistula.")
    assert (
        len(run(monkeypatch, capsys, "retrieve_passages.py", "Where is Kyoto?").splitlines()) == 1
    )


def test_recommendations_find_the_places_of_a_users_town(monkeypatch, capsys, tmp_path):
    rng = np.random.default_rng(0)
    visits = [user % 8 * 25 + rng.permutation(25)[:10] for user in range(200)]
    for name, part in (("train.txt", slice(8)), ("test.txt", slice(8, 10))):
        lines = [" ".join(map(str, [user, *row[part]])) for user, row in enumerate(visits)]
        (tmp_path / name).write_text("\n".join(lines))
    printed = run(monkeypatch, capsys, "recommend_gowalla.py", str(tmp_path))
    # A town has 17 places that are new to a user. Showing visited ones would push some out.
    assert re.findall(r"of PageRank: (\S+)", printed) == ["1.0000"]


def test_the_manuals_examples_hold():
    page = (ROOT / "docs/pagerank.md").read_text("utf-8")
    names = {}
    with pytest.warns(UserWarning, match="skipped 1 of 4"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert {"for_users", "genes", "found"} <= names.keys()  # each recipe asserts its result


def test_the_manuals_commands_run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("ratings.csv").write_text("userId,movieId,rating\n1,1,5\n1,2,3\n2,2,4\n")
    Path("string.txt").write_text("protein1 protein2 combined_score\nTP53 ATM 900\nATM CHEK2 700\n")
    Path("sets.csv").write_text("query,node\nLFS,TP53\nLFS,CHEK2\n")
    page = (ROOT / "docs/pagerank.md").read_text("utf-8")
    for command in re.findall(r"^fastppr (rank .*)", page, re.MULTILINE):
        assert main(command.split()) == 0
    assert Path("for_users.csv").read_text().splitlines()[1].startswith("2,1,1,")
    assert Path("genes.csv").read_text().splitlines()[1].startswith("LFS,1,ATM,")
