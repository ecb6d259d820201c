from pathlib import Path

import pytest


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def folder(request):
    """The files that a release wrote."""
    return Path(__file__).parent / request.param
