"""The release that this source is."""

__version__ = "0.2.0"
