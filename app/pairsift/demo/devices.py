"""The demo's phone and desktop."""

from dataclasses import dataclass

from pairsift.core.rollouts.context_window import PromptFormat
from pairsift.demo.apps.launcher import Home
from pairsift.demo.apps.mail import Mail
from pairsift.demo.drawing.canvas import Canvas, Screen

COORDINATE_RANGE = 1000


@dataclass(frozen=True)
class Device:
    platform: str
    tool: str
    width: int
    height: int
    scale: int
    start_screen: Screen
    prompt_format: PromptFormat
    actions: str

    @property
    def system_prompt(self) -> str:
        return (
            f"You operate a {self.platform} device for its owner, one step at a time, by calling `{self.tool}`.\n\n"
            f"Its actions are: {self.actions}.\n"
            f"A coordinate is [x, y], each from 0 to {COORDINATE_RANGE}, "
            "measured from the screenshot's top left corner.\n\n"
            'Begin each reply with "Action:" and one sentence on what you will do. Then make the call:\n'
            f'<tool_call>\n{{"name": "{self.tool}", "arguments": {{"action": "type", "text": "hi"}}}}\n</tool_call>\n\n'
            "Finish a question with `answer`, and any other task with `terminate`."
        )

    def draw_screen(self, screen: Screen, clock: str) -> Canvas:
        canvas = Canvas(self.width, self.height, self.scale, clock)
        screen.draw(canvas)
        return canvas

    def normalize_point(self, x: float, y: float) -> list[int]:
        return [round(x * COORDINATE_RANGE / self.width), round(y * COORDINATE_RANGE / self.height)]


PHONE = Device(
    platform="mobile",
    tool="mobile_use",
    width=360,
    height=800,
    scale=2,
    start_screen=Home(),
    prompt_format=PromptFormat.EARLIER,
    actions="click(coordinate), long_press(coordinate, time), swipe(coordinate, coordinate2), type(text), "
    "system_button(button), open(text), answer(text), terminate(status)",
)
DESKTOP = Device(
    platform="desktop",
    tool="computer_use",
    width=1280,
    height=800,
    scale=1,
    start_screen=Mail(),
    prompt_format=PromptFormat.LATER,
    actions="left_click(coordinate), double_click(coordinate), right_click(coordinate), mouse_move(coordinate), "
    "left_click_drag(coordinate), scroll(pixels), key(keys), type(text), answer(text), terminate(status)",
)
