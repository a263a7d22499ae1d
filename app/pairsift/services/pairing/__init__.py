"""Planning a pairing and writing it as a new dataset."""
