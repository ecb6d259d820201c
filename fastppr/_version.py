"""The release that this source is."""

__version__ = "0.1.0"
