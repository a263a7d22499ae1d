"""A weather app: one city's forecast, and a list of saved cities."""

from dataclasses import dataclass
from typing import NamedTuple

from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import BOLD, MEDIUM, WHITE, Box, Canvas, blend_colors

SUN_COLOR = "#ffd45e"
DAYS = ("Today", "Wed", "Thu", "Fri", "Sat")


class City(NamedTuple):
    temperature: int
    summary: str
    color: str
    skies: tuple[str, ...]
    highs: tuple[int, ...]


CITIES = {
    "London": City(12, "Cloudy", "#4f6d94", ("cloud", "rain", "rain", "cloud", "sun"), (14, 13, 12, 15, 17)),
    "Lisbon": City(21, "Sunny", "#2479d8", ("sun", "sun", "cloud", "sun", "sun"), (24, 25, 22, 26, 27)),
    "Oslo": City(6, "Light rain", "#3d5175", ("rain", "cloud", "sun", "rain", "cloud"), (8, 9, 11, 7, 10)),
    "Kyoto": City(17, "Clear", "#5a5fc4", ("sun", "cloud", "rain", "cloud", "sun"), (20, 19, 16, 18, 21)),
}


@dataclass(frozen=True)
class Forecast:
    city: str = "London"

    def draw(self, canvas: Canvas) -> None:
        city = CITIES[self.city]
        soft, card = blend_colors(city.color, WHITE, 0.78), blend_colors(city.color, "#0b1c3a", 0.2)
        canvas.draw_gradient(city.color, blend_colors(city.color, WHITE, 0.3))
        widgets.draw_phone_frame(canvas, widgets.Theme(WHITE, page=city.color, foreground=WHITE))
        widgets.draw_icon_button(canvas, "the city list icon", "list", 328, 68, WHITE, CityList(self))
        canvas.draw_icon("place", 30, 68, WHITE)
        canvas.draw_text(self.city, 50, 68, 23, WHITE, BOLD)
        canvas.draw_text(f"{city.temperature}°", 22, 172, 92, WHITE, 300)
        canvas.draw_text(city.summary, 26, 240, 19, WHITE, MEDIUM)
        canvas.draw_text(f"High {city.highs[0]}° · Low {city.highs[0] - 8}°", 26, 267, 14, soft)
        _draw_weather_icon(canvas, city.skies[0], 272, 186, 116)
        canvas.draw_box(Box(16, 312, 328, 120), card, 22)
        for index, hour in enumerate(("Now", "10 AM", "11 AM", "12 PM", "1 PM")):
            x = 52 + 64 * index
            canvas.draw_text(hour, x, 336, 13, soft, MEDIUM, "center")
            _draw_weather_icon(canvas, city.skies[0], x, 372, 28)
            canvas.draw_text(f"{min(city.temperature + index, city.highs[0])}°", x, 408, 16, WHITE, MEDIUM, "center")
        canvas.draw_box(Box(16, 446, 328, 316), card, 22)
        canvas.draw_text("5-day forecast", 34, 472, 13, soft, MEDIUM)
        for index, (day, sky, high) in enumerate(zip(DAYS, city.skies, city.highs, strict=True)):
            y = 518 + 53 * index
            canvas.draw_text(day, 34, y, 16, WHITE, MEDIUM)
            _draw_weather_icon(canvas, sky, 118, y, 26)
            canvas.draw_text(f"{high - 8}°", 178, y, 15, soft, align="right")
            canvas.draw_box(Box(190, y - 3, 96, 6), blend_colors(card, WHITE, 0.18), 3)
            canvas.draw_box(Box(190 + 8 * (high - min(city.highs)), y - 3, 56, 6), SUN_COLOR, 3)
            canvas.draw_text(f"{high}°", 326, y, 16, WHITE, BOLD, "right")


@dataclass(frozen=True)
class CityList:
    parent: Forecast

    def draw(self, canvas: Canvas) -> None:
        theme = widgets.Theme(WHITE, page="#121a2b", foreground=WHITE)
        widgets.draw_phone_frame(canvas, theme)
        widgets.draw_back_button(canvas, theme, self.parent)
        canvas.draw_text("Cities", 56, 68, 20, WHITE, BOLD)
        canvas.draw_icon("plus", 328, 68, WHITE)
        for index, (name, city) in enumerate(CITIES.items()):
            card = Box(16, 108 + 120 * index, 328, 108)
            y = card.center[1]
            canvas.draw_box(card, city.color, 24)
            canvas.draw_text(name, 36, y - 13, 22, WHITE, BOLD)
            canvas.draw_text(city.summary, 36, y + 16, 14, blend_colors(city.color, WHITE, 0.8))
            _draw_weather_icon(canvas, city.skies[0], 220, y, 38)
            canvas.draw_text(f"{city.temperature}°", 326, y, 42, WHITE, 300, "right")
            canvas.add_target(f"the {name} card", card, tap=Forecast(name))


def _draw_weather_icon(canvas: Canvas, sky: str, x: float, y: float, size: int) -> None:
    canvas.draw_icon(sky, x, y, SUN_COLOR if sky == "sun" else "#eef3fb", size)
