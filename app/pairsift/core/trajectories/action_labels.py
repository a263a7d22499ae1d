"""Action labels: short descriptions for the pages, such as "Tap (212, 340)"."""

import json

from pairsift.core.trajectories.actions import Action, ActionKind
from pairsift.core.trajectories.coordinates import Point

_MAX_TEXT_LENGTH = 60


def format_action_label(action: Action) -> str:
    """Return a single line of plain text. For a broken call it covers only the parsed fields."""
    is_unparsed = action.is_broken and action.kind is ActionKind.other
    arguments = "" if is_unparsed else _truncate_text(format_unknown_arguments(action))
    return " ".join(filter(None, (*_build_label_parts(action), arguments)))


def format_unknown_arguments(action: Action) -> str:
    """Return `key=value` for each non-empty unknown argument, untruncated."""
    return ", ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in action.unknown_arguments.items()
        if value != ""
    )


def _build_label_parts(action: Action) -> tuple[str, ...]:
    point, duration = _format_point(action.point), f"{action.amount:g} s" if action.amount else ""
    match action.kind:
        case ActionKind.move:
            return "Move", point and f"to {point}"
        case ActionKind.swipe if action.direction:
            return "Swipe", action.direction
        case ActionKind.swipe | ActionKind.drag:
            end_point = _format_point(action.end_point)
            return action.kind.capitalize(), point and f"from {point}", end_point and f"to {end_point}"
        case ActionKind.scroll:
            return "Scroll", action.direction, f"{action.amount:g} px" if action.amount else ""
        case ActionKind.type:
            return "Type", _quote_text(action.text)
        case ActionKind.key | ActionKind.button:
            return "Press", _truncate_text("+".join(key[:1].upper() + key[1:] for key in action.text.split("+")))
        case ActionKind.open:
            return "Open", _truncate_text(action.text)
        case ActionKind.wait:
            return "Wait", duration
        case ActionKind.answer if action.name == "call_user" and not action.text:
            return ("Call user",)
        case ActionKind.answer:
            return "Answer", _quote_text(action.text)
        case ActionKind.terminate:
            return "Finish:", _truncate_text(action.text)
        case ActionKind.other:
            name = _truncate_text(action.name.replace("_", " "))
            if not name or (action.is_broken and action.name == action.tool and not action.text):
                return ("Unreadable call",)
            return name[0].upper() + name[1:], _quote_text(action.text) if action.text else point
        case ActionKind.tap if action.tool == "computer_use" or action.name == "left_click":
            return "Click", point
        case ActionKind.double_click if action.tool == "mobile_use" or action.name == "double_tap":
            return "Double-tap", point
        case _:
            return action.kind.replace("_", "-").capitalize(), point, duration and f"for {duration}"


def _format_point(point: Point | None) -> str:
    return f"({point[0]:g}, {point[1]:g})" if point else ""


def _quote_text(text: str) -> str:
    return f"“{_truncate_text(text)}”"


def _truncate_text(text: str) -> str:
    # A typed newline presses Enter, so it must stay visible.
    line = " ".join(text.replace("\n", "↵").split())
    return line if len(line) <= _MAX_TEXT_LENGTH else line[: _MAX_TEXT_LENGTH - 1].rstrip() + "…"
