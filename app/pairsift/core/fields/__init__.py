"""The user's own fields: their types, columns and charts."""
