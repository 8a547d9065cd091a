"""Proofs with z3, each on a model that the test vectors tie to the code."""
