"""PyG's layers and models on fastppr's kernels, with PyG's signatures. Importing this needs PyG."""

from .appnp import APPNP

__all__ = ["APPNP"]
