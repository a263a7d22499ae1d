"""Opening, verifying and importing sources."""
