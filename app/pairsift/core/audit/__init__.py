"""The dataset audit: signals, statistics, findings and charts."""
