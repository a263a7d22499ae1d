"""Use cases that the command line, the pages and the API share."""
