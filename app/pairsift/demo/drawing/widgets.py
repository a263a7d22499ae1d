"""Widgets that several demo apps use."""

from dataclasses import dataclass

from pairsift.demo.drawing.canvas import BOLD, MEDIUM, WHITE, Box, Canvas, Screen, blend_colors

KEYBOARD_TOP = 540
_AVATAR_COLORS = {
    "Ines": "#5b7cf0",
    "Leo": "#f0913a",
    "Maria": "#9a6ae0",
    "Mateo": "#3aa76d",
    "Maya": "#e8618c",
    "Noah": "#2d9cdb",
    "Omar": "#c98a2b",
    "Priya": "#e2604f",
    "Sam": "#22a39a",
}


@dataclass(frozen=True)
class Theme:
    accent: str
    on_accent: str = WHITE
    page: str = WHITE
    card: str = "#f1f3f8"
    foreground: str = "#1a1d26"
    muted: str = "#6b7280"

    @property
    def tint(self) -> str:
        return blend_colors(self.page, self.accent, 0.14)

    @property
    def divider(self) -> str:
        return blend_colors(self.page, self.foreground, 0.11)


def draw_phone_frame(canvas: Canvas, theme: Theme) -> None:
    """Draw the background, the status bar and the home indicator."""
    canvas.background = theme.page
    canvas.draw_text(canvas.clock, 22, 20, 14, theme.foreground, BOLD)
    canvas.draw_icon("signal", 287, 20, theme.foreground, 16)
    canvas.draw_icon("wifi", 307, 19, theme.foreground, 18)
    canvas.draw_icon("battery_level", 330, 20, theme.foreground, 22)
    _draw_home_indicator(canvas, theme)


def _draw_home_indicator(canvas: Canvas, theme: Theme) -> None:
    canvas.draw_box(Box(126, 788, 108, 4), theme.foreground, 2)


def draw_icon_button(canvas: Canvas, name: str, icon: str, x: float, y: float, color: str, next_screen: Screen) -> None:
    canvas.draw_icon(icon, x, y, color)
    canvas.add_target(name, Box.from_center(x, y, 20), tap=next_screen)


def draw_back_button(canvas: Canvas, theme: Theme, next_screen: Screen) -> None:
    draw_icon_button(canvas, "the back arrow", "back", 28, 68, theme.foreground, next_screen)
    canvas.keys["Back"] = next_screen


def draw_button(
    canvas: Canvas, label: str, box: Box, fill: str, text_color: str, next_screen: Screen, size: int = 15
) -> None:
    canvas.draw_box(box, fill, box.height / 2)
    canvas.draw_text(label, *box.center, size, text_color, BOLD, "center")
    canvas.add_target(f"the {label} button", box, tap=next_screen)


def draw_switch(canvas: Canvas, theme: Theme, name: str, x: float, y: float, is_on: bool, next_screen: Screen) -> None:
    track = Box(x - 24, y - 14, 48, 28)
    canvas.draw_box(track, theme.accent if is_on else blend_colors(theme.card, theme.foreground, 0.22), 14)
    canvas.draw_circle(
        x + (10 if is_on else -10), y, 11, theme.on_accent if is_on else blend_colors(WHITE, theme.card, 0.3)
    )
    canvas.add_target(name, track.add_margin(4), tap=next_screen)


def draw_avatar(canvas: Canvas, name: str, x: float, y: float, radius: int) -> None:
    canvas.draw_circle(x, y, radius, _AVATAR_COLORS[name])
    canvas.draw_text(name[0], x, y, round(radius * 0.85), WHITE, MEDIUM, "center")


def draw_field_text(
    canvas: Canvas, theme: Theme, box: Box, value: str, hint: str, focused: bool, size: int = 15
) -> None:
    """Draw a text field's `value`, or its `hint` if `value` is empty, and its caret."""
    y = box.center[1]
    end = canvas.draw_text(value or hint, box.x, y, size, theme.foreground if value else theme.muted)
    if focused:
        canvas.draw_box(Box(end + 1 if value else box.x - 2, y - 9, 1.5, 18), theme.accent)


def draw_keyboard(canvas: Canvas, theme: Theme) -> None:
    key, modifier = _draw_keyboard_background(canvas, theme)
    for row, letters in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm")):
        for column, letter in enumerate(letters):
            _draw_key(
                canvas, theme, Box(182.5 + 35 * (column - len(letters) / 2), 552 + 54 * row, 30, 45), letter, key, 20
            )
    for x, icon in ((7.5, "shift"), (308, "backspace")):
        canvas.draw_box(Box(x, 660, 45, 45), modifier, 7)
        canvas.draw_icon(icon, x + 22.5, 682.5, theme.foreground)
    _draw_key(canvas, theme, Box(7.5, 714, 47, 45), "?123", modifier, 13)
    _draw_key(canvas, theme, Box(60, 714, 30, 45), ",", modifier, 20)
    _draw_key(canvas, theme, Box(95, 714, 170, 45), "English", key, 13)
    _draw_key(canvas, theme, Box(270, 714, 30, 45), ".", modifier, 20)
    canvas.draw_box(Box(305, 714, 48, 45), theme.accent, 7)
    canvas.draw_icon("check", 329, 736.5, theme.on_accent)


def draw_number_pad(canvas: Canvas, theme: Theme) -> None:
    key, _ = _draw_keyboard_background(canvas, theme)
    for index, digit in enumerate("123456789 0"):
        if digit != " ":
            _draw_key(canvas, theme, Box(8 + 117 * (index % 3), 552 + 54 * (index // 3), 110, 46), digit, key, 22)
    canvas.draw_icon("backspace", 297, 737, theme.foreground)


def _draw_keyboard_background(canvas: Canvas, theme: Theme) -> tuple[str, str]:
    """Return the colors of character keys and of modifier keys."""
    tray = Box(0, KEYBOARD_TOP, canvas.width, canvas.height - KEYBOARD_TOP)
    canvas.draw_box(tray, blend_colors(theme.card, theme.foreground, 0.05))
    canvas.add_target("the keyboard", tray)
    _draw_home_indicator(canvas, theme)
    return theme.page, blend_colors(theme.card, theme.foreground, 0.15)


def _draw_key(canvas: Canvas, theme: Theme, box: Box, label: str, color: str, size: int) -> None:
    canvas.draw_box(box, color, 7)
    canvas.draw_text(label, *box.center, size, theme.foreground, align="center")
