"""The review screen's use cases: queues, row assignment, the pair view and the decision status."""
