"""PyG's layers and models on fastppr's kernels, with PyG's signatures. Importing this needs PyG."""

from .appnp import APPNP
from .gdc import GDC
from .ppr import get_ppr

__all__ = ["APPNP", "GDC", "get_ppr"]
