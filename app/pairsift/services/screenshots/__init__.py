"""The screenshot scan and its pool of decoder processes."""
