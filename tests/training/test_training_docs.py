"""The Python examples on the pages about training run, and learn the generated graph."""

import re
from pathlib import Path

from fastppr import training

DOCS = Path(__file__).parents[2] / "docs"


def run_example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    (block,), names = [block for block in blocks if containing in block], {}
    exec(block, names)
    return names


def test_pprgo_learns_from_the_mapped_file():
    names = run_example("training.md", containing="PPRGo")
    test, labels = names["split"].test, names["dataset"].labels
    assert training.accuracy(names["classes"].numpy()[test], labels[test]) > 0.7
    names["folder"].cleanup()
