"""An alarm clock: a list of alarms, and an editor for a new one."""

from dataclasses import dataclass, replace
from typing import Literal

from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import BOLD, MEDIUM, Box, Canvas

THEME = widgets.Theme(
    "#ffb454", on_accent="#2a1a00", page="#14161d", card="#232733", foreground="#f2f3f7", muted="#949bad"
)
TABS = {"Alarm": "alarm", "World": "globe", "Timer": "timer", "Bedtime": "bell"}


@dataclass(frozen=True)
class Alarm:
    time: str
    meridiem: str
    label: str
    is_on: bool = True


@dataclass(frozen=True)
class Alarms:
    alarms: tuple[Alarm, ...] = (
        Alarm("7:00", "AM", "Work · Mon to Fri"),
        Alarm("8:30", "AM", "Market · Sat"),
        Alarm("5:15", "PM", "Gym · Tue, Thu"),
    )

    def draw(self, canvas: Canvas) -> None:
        widgets.draw_phone_frame(canvas, THEME)
        canvas.draw_text("Alarms", 20, 68, 27, THEME.foreground, BOLD)
        canvas.draw_icon("more", 332, 68, THEME.foreground)
        for index, alarm in enumerate(self.alarms):
            top = 108 + 120 * index
            text_color = THEME.foreground if alarm.is_on else THEME.muted
            canvas.draw_box(Box(16, top, 328, 108), THEME.card, 24)
            end = canvas.draw_text(alarm.time, 36, top + 42, 44, text_color)
            canvas.draw_text(alarm.meridiem, end + 6, top + 52, 17, text_color, MEDIUM)
            canvas.draw_text(alarm.label, 37, top + 84, 14, THEME.muted)
            flipped = tuple(replace(a, is_on=not a.is_on) if a == alarm else a for a in self.alarms)
            widgets.draw_switch(
                canvas, THEME, f"the {alarm.time} alarm's switch", 300, top + 54, alarm.is_on, Alarms(flipped)
            )
        canvas.draw_circle(180, 652, 34, THEME.accent)
        canvas.draw_icon("plus", 180, 652, THEME.on_accent, 30)
        canvas.add_target("the plus button", Box.from_center(180, 652, 34), tap=NewAlarm(self))
        canvas.draw_box(Box(17, 714, 56, 32), THEME.tint, 16)
        for index, (label, icon) in enumerate(TABS.items()):
            color = THEME.muted if index else THEME.accent
            canvas.draw_icon(icon, 45 + 90 * index, 730, color)
            canvas.draw_text(label, 45 + 90 * index, 760, 12, color, MEDIUM, "center")


@dataclass(frozen=True)
class NewAlarm:
    parent: Alarms
    hour: str = "10"
    minute: str = "00"
    meridiem: str = "AM"
    focus: Literal["hour", "minute"] = "hour"

    def draw(self, canvas: Canvas) -> None:
        widgets.draw_phone_frame(canvas, THEME)
        widgets.draw_back_button(canvas, THEME, self.parent)
        canvas.draw_text("New alarm", 56, 68, 20, THEME.foreground, BOLD)
        self._draw_time_field(canvas, "hour", self.hour, 20)
        canvas.draw_text(":", 139, 172, 48, THEME.foreground, align="center")
        self._draw_time_field(canvas, "minute", self.minute, 152)
        for index, meridiem in enumerate(("AM", "PM")):
            fill, text_color = (
                (THEME.accent, THEME.on_accent) if meridiem == self.meridiem else (THEME.card, THEME.muted)
            )
            widgets.draw_button(
                canvas, meridiem, Box(274, 128 + 51 * index, 66, 45), fill, text_color, replace(self, meridiem=meridiem)
            )
        canvas.draw_box(Box(20, 276, 320, 156), THEME.card, 22)
        options = (("calendar", "Repeat", "Once"), ("music", "Sound", "Sunrise"), ("timer", "Snooze", "10 min"))
        for index, (icon, label, value) in enumerate(options):
            y = 304 + 50 * index
            canvas.draw_icon(icon, 48, y, THEME.muted, 20)
            canvas.draw_text(label, 74, y, 15, THEME.foreground)
            canvas.draw_text(value, 320, y, 15, THEME.muted, align="right")
        saved = Alarms((Alarm(f"{self.hour}:{self.minute}", self.meridiem, "Alarm · Once"), *self.parent.alarms))
        widgets.draw_button(canvas, "Cancel", Box(20, 462, 154, 50), THEME.card, THEME.foreground, self.parent)
        widgets.draw_button(canvas, "Save", Box(186, 462, 154, 50), THEME.accent, THEME.on_accent, saved)
        widgets.draw_number_pad(canvas, THEME)
        canvas.on_type = lambda text: replace(self, hour=text) if self.focus == "hour" else replace(self, minute=text)

    def _draw_time_field(self, canvas: Canvas, part: Literal["hour", "minute"], value: str, x: float) -> None:
        box, focused = Box(x, 128, 106, 96), self.focus == part
        canvas.draw_box(box, THEME.tint if focused else THEME.card, 18, outline=THEME.accent if focused else None)
        canvas.draw_text(value.zfill(2), *box.center, 54, THEME.accent if focused else THEME.foreground, align="center")
        canvas.draw_text(part.capitalize(), x + 4, 242, 12, THEME.muted)
        canvas.add_target(f"the {part} field", box, tap=replace(self, focus=part))
