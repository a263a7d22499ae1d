"""Discovering and reading the output directories of benchmark harnesses."""
