"""What lets `SparseFeatures` act as a tensor: its stored forms, and the operations on them."""
