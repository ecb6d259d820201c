import pytest
from samples import EDGES

from fastppr import reading


@pytest.fixture
def load(tmp_path):
    """`reading.load`, with text and bytes written to files first."""

    def run(edges=EDGES, labels=None, features=None, **options):
        sources = {"edges": edges, "labels": labels, "features": features}
        for role, content in sources.items():
            if isinstance(content, str | bytes):
                sources[role] = tmp_path / f"{role}.csv"
                sources[role].write_bytes(content.encode() if isinstance(content, str) else content)
        return reading.load(**sources, **options)

    return run
