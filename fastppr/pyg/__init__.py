"""PyG's layers and models on fastppr's kernels, with PyG's signatures. Importing this needs PyG."""

from .appnp import APPNP
from .convolutions import SGConv, SSGConv
from .gdc import GDC
from .labels import CorrectAndSmooth, LabelPropagation
from .lightgcn import LightGCN
from .ppr import get_ppr

__all__ = [
    "APPNP",
    "GDC",
    "CorrectAndSmooth",
    "LabelPropagation",
    "LightGCN",
    "SGConv",
    "SSGConv",
    "get_ppr",
]
