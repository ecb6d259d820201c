"""Personalized PageRank against PyG and igraph. docs/pagerank.md gives the method and figures."""
