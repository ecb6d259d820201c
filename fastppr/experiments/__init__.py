"""Repeated runs and their reports: `fastppr train`, the benchmark and both papers' studies.

`recipe` and `studies` describe experiments without importing torch. `trials` turns them into tasks,
`runner` carries tasks out, and `report` summarises their results.
"""
