"""Repeated runs and their reports: `fastppr train`, the benchmark and both papers' studies.

`trials` turns the recipes of `studies` into tasks, `runner` carries tasks out and keeps their
results in a `store`, and `report` summarises those.
"""
