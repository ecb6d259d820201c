"""Files, data frames and arrays, read by the rules of docs/files.md and joined by node id."""

from fastppr.reading.encoder import Encoder
from fastppr.reading.joining import OwnGraph, join, load, read_edges, read_ids
from fastppr.reading.options import Options

__all__ = ["Encoder", "Options", "OwnGraph", "join", "load", "read_edges", "read_ids"]
