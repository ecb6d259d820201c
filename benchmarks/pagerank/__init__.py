"""Personalized PageRank against its rivals. docs/pagerank.md gives the method and figures."""
