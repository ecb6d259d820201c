"""What the PageRank functions share: queries, the local push, and batches with progress."""
