"""System settings: a scrolling list of pages, each with switches and read-only details."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import BOLD, MEDIUM, WHITE, Box, Canvas

LIGHT = widgets.Theme("#4a5fe0", page="#f0f2f7", card=WHITE)
DARK = widgets.Theme(
    "#9fb0ff", on_accent="#141b45", page="#111319", card="#21242e", foreground="#f0f2f7", muted="#969db0"
)
ROWS_IN_VIEW = 8


class SettingsPage(NamedTuple):
    icon: str
    color: str
    summary: str
    switches: tuple[str, ...] = ()
    details: tuple[tuple[str, str], ...] = ()


PAGES = {
    "Network": SettingsPage(
        "wifi",
        "#2f80ed",
        "Wi-Fi, mobile data, hotspot",
        ("Wi-Fi", "Mobile data", "Airplane mode", "Hotspot"),
        (("Saved networks", "6"), ("Data used", "3.2 GB"), ("Private DNS", "Automatic")),
    ),
    "Devices": SettingsPage("bluetooth", "#5b6cf0", "Bluetooth, pairing"),
    "Notifications": SettingsPage("bell", "#eb5757", "History, conversations"),
    "Sound": SettingsPage("sound", "#e8618c", "Volume, vibration"),
    "Display": SettingsPage(
        "sun",
        "#f2994a",
        "Brightness, theme, text size",
        ("Adaptive brightness", "Dark theme", "Night light", "Auto-rotate"),
        (("Screen timeout", "30 seconds"), ("Text size", "Default"), ("Colours", "Natural")),
    ),
    "Wallpaper": SettingsPage("photo", "#9a6ae0", "Home and lock screen"),
    "Battery": SettingsPage(
        "battery",
        "#27ae60",
        "96%, about 1 day left",
        ("Battery saver", "Adaptive charging", "Show percentage"),
        (("Level", "96%"), ("Last full charge", "7:10 AM"), ("Health", "Good")),
    ),
    "Security": SettingsPage("lock", "#2fa98c", "Screen lock, fingerprint"),
    "Location": SettingsPage("place", "#2d9cdb", "3 apps have access"),
    "System": SettingsPage(
        "sliders",
        "#6b7280",
        "Language, time, updates",
        ("Automatic updates", "Set time automatically"),
        (("Language", "English"), ("Keyboard version", "9.4"), ("Backup", "Last night")),
    ),
    "About phone": SettingsPage(
        "info",
        "#4a5fe0",
        "Model, software, storage",
        details=(("Model", "Demo One"), ("Software version", "14.2.1"), ("Storage", "128 GB"), ("Memory", "8 GB")),
    ),
}


@dataclass(frozen=True)
class SettingsScreen:
    page: str | None = None
    scrolled: bool = False
    switched_on: frozenset[str] = frozenset(
        {"Wi-Fi", "Mobile data", "Adaptive brightness", "Auto-rotate", "Adaptive charging", "Automatic updates"}
    )

    def draw(self, canvas: Canvas) -> None:
        theme = DARK if "Dark theme" in self.switched_on else LIGHT
        widgets.draw_phone_frame(canvas, theme)
        if self.page:
            self._draw_page(canvas, theme, self.page)
        else:
            self._draw_index(canvas, theme)

    def _draw_index(self, canvas: Canvas, theme: widgets.Theme) -> None:
        canvas.draw_text("Settings", 20, 68, 27, theme.foreground, BOLD)
        canvas.draw_box(Box(16, 104, 328, 46), theme.card, 23)
        canvas.draw_icon("search", 42, 127, theme.muted, 20)
        canvas.draw_text("Search settings", 64, 127, 15, theme.muted)
        card = Box(16, 166, 328, 75 * ROWS_IN_VIEW)
        canvas.draw_box(card, theme.card, 22)
        canvas.add_target("the list", card, down=replace(self, scrolled=True), up=replace(self, scrolled=False))
        titles = list(PAGES)[-ROWS_IN_VIEW:] if self.scrolled else list(PAGES)[:ROWS_IN_VIEW]
        for index, title in enumerate(titles):
            page, row = PAGES[title], Box(16, card.y + 75 * index, 328, 75)
            y = row.center[1]
            if index:
                canvas.draw_box(Box(84, row.y, 260, 1), theme.page)
            canvas.draw_box(Box.from_center(50, y, 19), page.color, 12)
            canvas.draw_icon(page.icon, 50, y, WHITE)
            canvas.draw_text(title, 84, y - 10, 16, theme.foreground, MEDIUM)
            canvas.draw_text(page.summary, 84, y + 12, 13, theme.muted)
            canvas.draw_icon("next", 322, y, theme.muted, 16)
            canvas.add_target(f"the {title} row", row, tap=replace(self, page=title))

    def _draw_page(self, canvas: Canvas, theme: widgets.Theme, title: str) -> None:
        page = PAGES[title]
        widgets.draw_back_button(canvas, theme, replace(self, page=None))
        canvas.draw_box(Box.from_center(48, 136, 28), page.color, 18)
        canvas.draw_icon(page.icon, 48, 136, WHITE, 32)
        canvas.draw_text(title, 92, 125, 26, theme.foreground, BOLD)
        canvas.draw_text(page.summary, 92, 153, 13, theme.muted)
        for label, y in zip(page.switches, _draw_card(canvas, theme, 192, len(page.switches)), strict=True):
            canvas.draw_text(label, 34, y, 16, theme.foreground)
            canvas.add_target(f"the {label} label", Box(24, y - 20, 150, 40))
            flipped = replace(self, switched_on=self.switched_on ^ {label})
            widgets.draw_switch(canvas, theme, f"the {label} switch", 304, y, label in self.switched_on, flipped)
        top = 208 + 64 * len(page.switches) if page.switches else 192
        for (label, value), y in zip(page.details, _draw_card(canvas, theme, top, len(page.details)), strict=True):
            canvas.draw_text(label, 34, y, 16, theme.foreground)
            canvas.draw_text(value, 326, y, 15, theme.muted, align="right")


def _draw_card(canvas: Canvas, theme: widgets.Theme, top: float, row_count: int) -> list[float]:
    """Draw an empty card with dividers, and return the y coordinate of each row's center."""
    canvas.draw_box(Box(16, top, 328, 64 * row_count), theme.card, 22)
    for row in range(1, row_count):
        canvas.draw_box(Box(34, top + 64 * row, 310, 1), theme.page)
    return [top + 32 + 64 * row for row in range(row_count)]
