"""Templates for each demo model's `Action:` line."""

from pairsift.demo.devices import PHONE
from pairsift.demo.scenarios.dsl import TEACHER, Gesture, Move, ScriptedTrajectory

_TEACHER_TEMPLATES: dict[Gesture, str] = {
    "tap": "{tap} {target}",
    "long_press": "long-press {target}",
    "double_click": "double-click {target}",
    "right_click": "right-click {target}",
    "drag": "drag {target} onto {text}",
    "scroll": "scroll {text} in {target}",
    "type": 'type "{text}"',
    "press": "press {keys}",
    "open": "open {text}",
    "answer": 'answer "{text}"',
    "finish": "finish, since {text}",
    "give_up": "stop, since {text}",
}
_STUDENT_TEMPLATES: dict[Gesture, str] = {
    "tap": "click on {target}",
    "long_press": "press and hold {target}",
    "double_click": "double click on {target}",
    "right_click": "right click on {target}",
    "drag": "move {target} over to {text}",
    "scroll": "move {text} through {target}",
    "type": "enter the text '{text}'",
    "press": "use the {keys} key",
    "open": "launch the {text} app",
    "answer": "give the answer: {text}",
    "finish": "end the task because {text}",
    "give_up": "give up because {text}",
}
_STUDENT_OPENINGS = ("I will", "Now I need to", "Next, I will", "I should")


def format_action_text(trajectory: ScriptedTrajectory, step: int) -> str:
    """The teacher uses the imperative and the student the first person. A prose response has no action text."""
    move = trajectory.moves[step]
    if move.gesture == "say":
        return ""
    if trajectory.model == TEACHER:
        phrase = _format_phrase(_TEACHER_TEMPLATES, move, trajectory)
        return phrase[0].upper() + phrase[1:]
    # A repeated move reuses the text of its first occurrence, as a looping model does.
    opening = _STUDENT_OPENINGS[trajectory.moves.index(move) % len(_STUDENT_OPENINGS)]
    return f"{opening} {_format_phrase(_STUDENT_TEMPLATES, move, trajectory)}"


def _format_phrase(templates: dict[Gesture, str], move: Move, trajectory: ScriptedTrajectory) -> str:
    tap = "tap" if trajectory.task.device is PHONE else "click"
    phrase = templates[move.gesture].format(tap=tap, target=move.target, text=move.text, keys=move.text.title())
    if move.purpose:
        phrase += f" to {move.purpose}"
    return phrase if phrase.rstrip("'\"").endswith(".") else f"{phrase}."
