"""Runs from any harness: their model, their conversion to the target model's form, and their storage without tokens."""
