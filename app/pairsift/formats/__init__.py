"""File formats. Nothing here accesses a workspace."""
