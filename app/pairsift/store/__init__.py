"""Workspace persistence. The only package that uses SQL."""
