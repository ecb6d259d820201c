"""The candidates that label a user's graph, and the search among them. All of it needs torch."""
