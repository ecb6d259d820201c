"""The names that `fastppr` itself offers."""

from . import nn  # noqa: F401 (it registers the operator that scripted layers call)
from ._core.build import build_info
from ._pagerank.functions import (
    pagerank_batches,
    pagerank_matrix,
    personalized_pagerank,
    top_pagerank,
)
from .features import SparseFeatures, dropout, sparse_linear
from .functional.chunked import appnp_chunked
from .functional.label_propagation import correct_and_smooth, label_propagation
from .functional.polynomial import appnp, propagate, smooth
from .functional.ppnp import ppnp
from .graph import Graph

__all__ = [
    "Graph",
    "SparseFeatures",
    "appnp",
    "appnp_chunked",
    "build_info",
    "correct_and_smooth",
    "dropout",
    "label_propagation",
    "pagerank_batches",
    "pagerank_matrix",
    "personalized_pagerank",
    "ppnp",
    "propagate",
    "smooth",
    "sparse_linear",
    "top_pagerank",
]
