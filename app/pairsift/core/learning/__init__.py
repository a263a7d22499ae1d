"""The model that learns the review order from decisions."""
