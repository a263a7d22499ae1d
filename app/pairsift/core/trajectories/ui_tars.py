"""Parse and format UI-TARS's calls, such as `click(start_box='(10,20)')`, which have no `<tool_call>` block."""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from pairsift.core.trajectories.actions import Action, parse_action, parse_number
from pairsift.core.trajectories.coordinates import Point

_CALL_NAMES = (
    "click|left_single|left_double|right_single|long_press|hover|drag|select|swipe|scroll|type|hotkey|press|release"
    "|open_app|press_home|press_back|wait|finished|call_user"
)
_CALL_START = re.compile(rf"\s*+({_CALL_NAMES})\((?=\s*+(?:\w++\s*+=|\)[ \t\r]*+(?:\n|\Z)))")
_CALL_END = re.compile(r"\s*+\)[ \t\r]*+(?:\n|\Z)")
# The model does not always escape quotes, so a string ends only before another argument or the end of the call.
_ARGUMENT = re.compile(
    r"""\s*+(?P<key>\w++)\s*+=\s*+(?:(?P<quote>['"])(?P<string>(?:\\.|[^\\])*?)(?P=quote)"""
    rf"(?=\s*+,\s*+\w++\s*+=|{_CALL_END.pattern})|(?P<literal>[\[(][^\])]*+[\])]|[\w.+-]++))\s*+,?",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""\\([nt\\'"])""")
_BOX_SEPARATOR = re.compile(r"<\|box_(?:start|end)\|>|</?(?:point|bbox)>|[\s,()\[\]]")
_POINT_ARGUMENT = re.compile(r"""\b(start_box|start_point|point)\s*=\s*['"]([^'"]*\d[^'"]*)['"]""")
_POINT_KEYS = {
    "start_box": "coordinate",
    "start_point": "coordinate",
    "point": "coordinate",
    "end_box": "coordinate2",
    "end_point": "coordinate2",
}


def parse_ui_tars_calls(text: str) -> tuple[Action, ...]:
    """Return the calls at the start of `text`, one per line; empty for prose."""
    actions = []
    position = 0
    while start := _CALL_START.match(text, position):
        arguments, position = {}, start.end()
        while match := _ARGUMENT.match(text, position):
            arguments[match["key"]] = match["literal"] or _unescape_string(match["string"])
            position = match.end()
        end = _CALL_END.match(text, position)
        position = end.end() if end else len(text)
        actions.append(_build_action(start[1], arguments, text[start.start() : position].strip(), is_broken=not end))
    return tuple(actions)


def format_ui_tars_call(actions: Sequence[Action], examples: Sequence[Action]) -> str:
    """Return one call for `actions`, of which only a drag has two. Points are written as in `examples`."""
    action, start = actions[-1], actions[0].point
    text = "'" + action.text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    points = (match for example in examples for match in _POINT_ARGUMENT.finditer(example.raw_text))
    key, value = next((match.groups() for match in points), ("start_box", "(0,0)"))
    start_key, end_key = ("start_box", "end_box") if key.endswith("box") else ("start_point", "end_point")

    def format_point(point: Point | None) -> str:
        numbers = cycle(point or (0, 0))
        return "'" + re.sub(r"[\d.]+", lambda _: f"{next(numbers):g}", value) + "'"

    if action.end_point:
        return f"drag({start_key}={format_point(start)}, {end_key}={format_point(action.end_point)})"
    if action.point:
        name = {"double_click": "left_double", "right_click": "right_single", "tap": "click"}.get(action.kind)
        return f"{name or action.kind}({key.replace('start_point', 'point')}={format_point(start)})"
    return {
        "scroll": f"scroll(direction='{action.direction}')",
        "key": f"hotkey(key={text.replace('+', ' ')})",
        "button": f"press_{action.text.lower()}()",
        "open": f"open_app(app_name={text})",
        "answer": f"finished(content={text})",
        "terminate": "call_user()" if action.reports_failure else "finished()",
        "wait": "wait()",
    }.get(action.kind, f"type(content={text})")


def _build_action(name: str, arguments: dict[str, str], raw_text: str, is_broken: bool) -> Action:
    converted: dict[str, Any] = {
        _POINT_KEYS.get(key, key): _parse_box(value) if key in _POINT_KEYS else value
        for key, value in arguments.items()
    }
    if name == "hotkey" and "key" in arguments:
        converted["key"] = arguments["key"].split()
    elif name in ("press_home", "press_back"):
        name, converted["button"] = "system_button", name.removeprefix("press_")
    elif name == "scroll" and "coordinate2" in converted:
        name = "swipe"
    return parse_action(name, converted, raw_text, is_broken)


def _parse_box(text: str) -> list[float] | str:
    """Return the point, or the center of a box of four numbers. Invalid `text` is returned unchanged."""
    tokens = _BOX_SEPARATOR.sub(" ", text).split()
    numbers = [number for token in tokens if (number := parse_number(token)) is not None]
    if len(numbers) != len(tokens) or len(numbers) not in (2, 4):
        return text
    return [(numbers[0] + numbers[-2]) / 2, (numbers[1] + numbers[-1]) / 2]


def _unescape_string(text: str) -> str:
    return _ESCAPE.sub(lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), text)
