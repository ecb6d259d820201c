"""Fused personalized-PageRank propagation for PyTorch.

Names are imported on first use, so that the command line can answer without loading torch.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .chunked import appnp_chunked as appnp_chunked
    from .exact import ppnp as ppnp
    from .features import SparseFeatures as SparseFeatures
    from .features import dropout as dropout
    from .features import sparse_linear as sparse_linear
    from .functional import appnp as appnp
    from .functional import propagate as propagate
    from .functional import smooth as smooth
    from .graph import Graph as Graph
    from .labels import correct_and_smooth as correct_and_smooth
    from .labels import label_propagation as label_propagation
    from .native import build_info as build_info
    from .pagerank import personalized_pagerank as personalized_pagerank
    from .pagerank import top_pagerank as top_pagerank

__version__ = "0.1.0"

_HOMES = {
    "Graph": "graph",
    "SparseFeatures": "features",
    "appnp": "functional",
    "appnp_chunked": "chunked",
    "build_info": "native",
    "correct_and_smooth": "labels",
    "dropout": "features",
    "label_propagation": "labels",
    "personalized_pagerank": "pagerank",
    "ppnp": "exact",
    "propagate": "functional",
    "smooth": "functional",
    "sparse_linear": "features",
    "top_pagerank": "pagerank",
}
_MODULES = ("data", "dgl", "distributed", "models", "nn", "own", "pyg", "reference", "training")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_MODULES})


if (
    "torch" in sys.modules
):  # then it is cheap to register what torch.load and torch.export.load need
    importlib.import_module(".nn", __name__)
    importlib.import_module(".features", __name__)
