"""Separating an agent's words from the action syntax in its raw reply."""

import re

# Points in these are in each model's own units, so they must not reach the text of a step.
_ACTION_SYNTAX = re.compile(
    r"```.*?(?:```|\Z)|<tool_call>.*?(?:</tool_call>|\Z)|<answer>.*?(?:</answer>|\Z)"
    r"|^[ \t]*Action:\s*(?:\{[^\n]*?\}(?=Thought:|[ \t]*$)|\{.*|[\w.]+\([^\n]*)"
    r"|^[ \t]*(?:import (?:pyautogui|time)\b|pyautogui\.\w+\(|time\.sleep\()[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_LABELS = re.compile(r"^[ \t]*(?:#+ *)?(?:Thought|Action|Code):|</?think(?:ing)?>", re.MULTILINE)


def extract_agent_text(reply: object) -> str:
    """Return `reply` without code blocks, tool calls and their labels; "" if it is not text."""
    if not isinstance(reply, str):
        return ""
    lines = _LABELS.sub("", _ACTION_SYNTAX.sub("\n", reply)).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))
