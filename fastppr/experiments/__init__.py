"""The benchmark and the studies of both papers, on one resumable runner.

`recipe` and `studies` describe experiments without importing torch; `runner` carries them out.
"""
