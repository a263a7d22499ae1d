"""Trajectories: data model, identity, parsing, action comparison, alignment, validation and quality gates."""
