"""Backup, restore, integrity check and cleanup of a workspace."""
