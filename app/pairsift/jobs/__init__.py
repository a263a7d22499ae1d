"""The server's background jobs."""
