"""Pairing: selecting (chosen, rejected) pairs from trajectories."""
