"""The GPU report's own logic. CI also rehearses the whole report, with `--tiny`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))  # the benchmarks are not installed

from benchmarks.gpu import __main__ as report
from benchmarks.gpu import cases
from benchmarks.workloads import Edges

SCRIPTS = {
    "proofs": "import os; print('before the crash'); os.abort()",
    "suite": "import time; print('before the hang'); time.sleep(600)",
    "sweep": "print('a whole part')",
}


def test_a_crash_or_a_hang_loses_nothing_else(tmp_path, monkeypatch):
    package = tmp_path / "benchmarks" / "gpu"
    package.mkdir(parents=True)
    for path in (package.parent / "__init__.py", package / "__init__.py"):
        path.touch()
    for name, script in {**SCRIPTS, "build": "print('built')"}.items():
        (package / f"{name}.py").write_text(script)
    monkeypatch.setattr(report, "ROOT", tmp_path)
    out = tmp_path / "report.md"

    assert report.main(["suite", "--seconds", "5", "--out", str(out)]) == 1
    assert report.main(["sweep", "proofs", "--out", str(out)]) == 1
    text = out.read_text("utf-8")
    wanted = ["built", "before the crash", "part failed", "before the hang", "at its time limit"]
    places = [text.index(words) for words in [*wanted, "a whole part"]]
    assert places == sorted(places)
    assert report.main(["sweep", "--out", str(out)]) == 0


def test_a_row_that_fails_loses_no_other(capsys):
    def prepare(edges):
        return lambda width: [4.0] if width == 2 else sys.exit("a wrong result")

    graphs = [(Edges("first", None, 0), (1, 2)), (Edges("second", None, 0), (2,))]
    assert not cases.tabulate(graphs, prepare, "gain ×")
    printed = capsys.readouterr().out
    assert "| first | 1 | **failed**" in printed and printed.count("| 2 | 4.00 |") == 2
