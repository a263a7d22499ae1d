"""Converting raw rollout messages into chat-template contexts and responses."""
