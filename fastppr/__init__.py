"""Fused personalized-PageRank propagation for PyTorch."""
