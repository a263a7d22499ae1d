"""Request and response models, shared by the API and `--json`."""
