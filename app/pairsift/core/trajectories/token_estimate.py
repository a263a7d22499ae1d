"""Estimating a response's token count without a tokenizer, for trajectories that are stored without tokens."""

import re

# Approximates Qwen's tokens: a tag, a word, a digit, a run of punctuation, a line break, or 1 to 2 other letters.
_PIECE = re.compile(
    r"</?tool_call>|<\|im_end\|>|_?[A-Za-z]{1,10}|[0-9]| (?=[0-9])|[!-/:-@\[-`{-~]{1,3}\n?|\n+|[^\0-\x7f]{1,2}"
)


def estimate_token_count(text: str) -> int:
    return len(_PIECE.findall(text))
