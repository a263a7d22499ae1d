"""Export rules: recipes, row selection, validation split, step pairs and stale values."""
