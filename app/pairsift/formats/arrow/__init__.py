"""Lossless Arrow representations of rows and steps."""
