"""Anti-aliased shapes, icons and text for the demo's screens."""
