"""The model judge: planning requests, sending them or writing batch files, and storing the replies."""
