"""The internals that every public function rests on. Nothing here imports from above."""
