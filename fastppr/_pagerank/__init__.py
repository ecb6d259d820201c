"""Personalized PageRank. `functions` reads `queries` into a `request`, which runs a `walk`."""
