"""A plain Flower app, and the means to run it in secret and in the clear."""
