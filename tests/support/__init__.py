"""Test helpers: data builders, servers and commands."""
