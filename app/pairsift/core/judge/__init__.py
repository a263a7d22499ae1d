"""The model judge: its prompt, its replies and its agreement with curators."""
