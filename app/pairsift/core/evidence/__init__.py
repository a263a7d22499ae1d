"""Evidence that a pair is wrong, from comparing its runs with their instruction and with the task's other runs."""
