"""Rendering and tokenizing steps with a model's chat template and tokenizer."""
