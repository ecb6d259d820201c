"""The report that shows how fastppr does on a GPU; see docs/gpu.md."""
