"""The phone's home screen."""

from dataclasses import dataclass

from pairsift.demo.apps.clock import Alarms
from pairsift.demo.apps.messages import Inbox
from pairsift.demo.apps.settings import SettingsScreen
from pairsift.demo.apps.shop import Catalogue
from pairsift.demo.apps.weather import Forecast
from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import MEDIUM, WHITE, Box, Canvas, Screen

APPS: dict[str, Screen] = {
    "Messages": Inbox(),
    "Clock": Alarms(),
    "Weather": Forecast(),
    "Shop": Catalogue(),
    "Settings": SettingsScreen(),
}
TILES = (
    ("Calendar", "calendar", "#ef5b5b"),
    ("Photos", "photo", "#f2994a"),
    ("Weather", "sun", "#35a7ec"),
    ("Clock", "clock", "#232733"),
    ("Maps", "place", "#2fb383"),
    ("Music", "music", "#ec4f86"),
    ("Shop", "bag", "#1f6f5c"),
    ("Notes", "file", "#e9ac2b"),
    ("Camera", "camera", "#3b4254"),
    ("Messages", "chat", "#2f6bed"),
    ("Browser", "globe", "#7a55e0"),
    ("Settings", "sliders", "#657084"),
)


@dataclass(frozen=True)
class Home:
    def draw(self, canvas: Canvas) -> None:
        canvas.draw_gradient("#26307a", "#c9809b")
        widgets.draw_phone_frame(canvas, widgets.Theme(WHITE, foreground=WHITE))
        canvas.draw_text(canvas.clock, 180, 160, 84, WHITE, 300, "center")
        canvas.draw_text("Tuesday, 14 April", 180, 224, 17, WHITE, MEDIUM, "center")
        for index, (name, icon, color) in enumerate(TILES):
            x, y = 54 + 84 * (index % 4), 420 + 100 * (index // 4)
            tile = Box.from_center(x, y, 29)
            canvas.draw_box(tile, color, 18)
            canvas.draw_icon(icon, x, y, WHITE, 32)
            canvas.draw_text(name, x, y + 44, 12, WHITE, MEDIUM, "center")
            canvas.add_target(f"the {name} icon", tile, tap=APPS.get(name, self))
        canvas.draw_box(Box(24, 714, 312, 48), "#f6e9ef", 24)
        canvas.draw_icon("search", 52, 738, "#6d5a72", 20)
        canvas.draw_text("Search", 74, 738, 15, "#6d5a72")
