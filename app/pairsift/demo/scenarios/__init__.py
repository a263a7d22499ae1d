"""The demo's tasks, trajectories and pairs."""
