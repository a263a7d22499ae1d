"""Importing, listing and removing the user's own fields."""
