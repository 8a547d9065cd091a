"""Builds the test vectors. Inputs are made here, and their answers come from `reference`."""
