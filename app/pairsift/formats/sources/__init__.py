"""Locating and reading the files of a source: local paths, zip archives and Hub datasets."""
