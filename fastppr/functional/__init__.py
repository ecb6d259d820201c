"""The functions that `fastppr` exports. Each checks its arguments and hands a plan to the core."""
