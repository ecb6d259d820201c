"""The two PageRank examples, and those of docs/pagerank.md, run and find what they should."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np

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
    assert re.findall(r"of PageRank.*: (\S+)", printed) == ["1.0000"]


def test_the_manuals_examples_hold():
    page = (ROOT / "docs/pagerank.md").read_text("utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["items"].tolist() == [[2, 3, -1], [0, 3, -1], [1, 0, -1]]
