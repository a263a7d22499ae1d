"""Converting the actions and replies of other harnesses to the values of runs.jsonl."""
