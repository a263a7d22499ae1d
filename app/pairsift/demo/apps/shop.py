"""A shop: a catalogue, a product page and a bag."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import BOLD, MEDIUM, WHITE, Box, Canvas, blend_colors

THEME = widgets.Theme("#1f6f5c", page="#fffdf9", card="#f3efe7")
COLORS = {"Sand": "#cf9f62", "Green": "#3f8f73", "Blue": "#4776c4", "Coral": "#e57460"}


class Product(NamedTuple):
    icon: str
    price: int
    color: str
    description: str


PRODUCTS = {
    "Stoneware mug": Product("mug", 18, "Coral", "Glazed by hand, 350 ml, dishwasher safe."),
    "Trail bottle": Product("bottle", 24, "Blue", "Steel, 750 ml, stays cold for a day."),
    "Desk lamp": Product("lamp", 59, "Sand", "Warm light, with a linen shade."),
    "Headphones": Product("headphones", 89, "Green", "Wireless, with 40 hours of play."),
}


@dataclass(frozen=True)
class Catalogue:
    def draw(self, canvas: Canvas) -> None:
        widgets.draw_phone_frame(canvas, THEME)
        canvas.draw_text("Everyday", 20, 68, 27, THEME.foreground, BOLD)
        canvas.draw_icon("search", 286, 68, THEME.foreground)
        canvas.draw_icon("bag", 328, 67, THEME.foreground)
        canvas.draw_box(Box(16, 104, 328, 112), THEME.accent, 22)
        canvas.draw_text("The spring edit", 36, 144, 21, WHITE, BOLD)
        canvas.draw_text("Free delivery over $30", 36, 174, 14, THEME.tint)
        canvas.draw_icon("backpack", 284, 158, "#f2c98a", 72)
        canvas.draw_text("Popular now", 20, 248, 17, THEME.foreground, BOLD)
        canvas.draw_text("See all", 340, 248, 14, THEME.accent, MEDIUM, "right")
        for index, (name, product) in enumerate(PRODUCTS.items()):
            photo = Box(16 + 170 * (index % 2), 274 + 248 * (index // 2), 158, 176)
            _draw_photo(canvas, photo, name, product.color, 88)
            canvas.draw_text(name, photo.x + 4, photo.bottom + 20, 15, THEME.foreground, MEDIUM)
            canvas.draw_text(f"${product.price}", photo.x + 4, photo.bottom + 43, 15, THEME.muted)
            canvas.add_target(f"the {name.lower()}", photo, tap=ProductPage(name, product.color))


@dataclass(frozen=True)
class ProductPage:
    name: str
    color: str
    quantity: int = 1

    @property
    def total(self) -> int:
        return PRODUCTS[self.name].price * self.quantity

    def draw(self, canvas: Canvas) -> None:
        product = PRODUCTS[self.name]
        widgets.draw_phone_frame(canvas, THEME)
        widgets.draw_back_button(canvas, THEME, Catalogue())
        canvas.draw_icon("bag", 328, 67, THEME.foreground)
        _draw_photo(canvas, Box(16, 100, 328, 300), self.name, self.color, 168)
        canvas.draw_text(self.name, 20, 436, 23, THEME.foreground, BOLD)
        canvas.draw_text(f"${product.price}", 340, 436, 23, THEME.accent, BOLD, "right")
        canvas.draw_text(product.description, 20, 468, 14, THEME.muted)
        canvas.draw_text(f"Colour: {self.color}", 20, 518, 15, THEME.foreground, MEDIUM)
        for index, (name, color) in enumerate(COLORS.items()):
            x = 42 + 56 * index
            if name == self.color:
                canvas.draw_circle(x, 562, 23, THEME.foreground)
                canvas.draw_circle(x, 562, 21, THEME.page)
            canvas.draw_circle(x, 562, 18, color)
            canvas.add_target(f"the {name.lower()} swatch", Box.from_center(x, 562, 22), tap=replace(self, color=name))
        canvas.draw_text("Quantity", 20, 636, 15, THEME.foreground, MEDIUM)
        canvas.draw_box(Box(212, 614, 132, 44), THEME.card, 22)
        canvas.draw_text(str(self.quantity), 278, 636, 17, THEME.foreground, BOLD, "center")
        for icon, x, quantity in (("minus", 236, max(1, self.quantity - 1)), ("plus", 320, self.quantity + 1)):
            widgets.draw_icon_button(
                canvas, f"the {icon} button", icon, x, 636, THEME.foreground, replace(self, quantity=quantity)
            )
        widgets.draw_button(canvas, "Add to bag", Box(16, 708, 328, 56), THEME.accent, WHITE, Bag(self), 16)


@dataclass(frozen=True)
class Bag:
    item: ProductPage

    def draw(self, canvas: Canvas) -> None:
        item = self.item
        widgets.draw_phone_frame(canvas, THEME)
        widgets.draw_back_button(canvas, THEME, item)
        canvas.draw_text("Your bag", 56, 68, 20, THEME.foreground, BOLD)
        canvas.draw_box(Box(16, 104, 328, 44), THEME.tint, 14)
        canvas.draw_icon("check", 40, 126, THEME.accent, 20)
        canvas.draw_text("Added to your bag", 62, 126, 14, THEME.accent, BOLD)
        _draw_photo(canvas, Box(16, 168, 112, 120), item.name, item.color, 64)
        canvas.draw_text(item.name, 146, 192, 17, THEME.foreground, BOLD)
        canvas.draw_text(f"Colour: {item.color}", 146, 224, 15, THEME.muted)
        canvas.draw_text(f"Quantity: {item.quantity}", 146, 250, 15, THEME.muted)
        delivery = 0 if item.total > 30 else 4
        canvas.draw_box(Box(16, 540, 328, 148), THEME.card, 22)
        for y, label, amount in ((570, "Subtotal", item.total), (604, "Delivery", delivery)):
            canvas.draw_text(label, 36, y, 15, THEME.muted)
            canvas.draw_text(f"${amount}" if amount else "Free", 324, y, 15, THEME.foreground, align="right")
        canvas.draw_box(Box(36, 629, 288, 1), THEME.divider)
        canvas.draw_text("Total", 36, 658, 17, THEME.foreground, BOLD)
        canvas.draw_text(f"${item.total + delivery}", 324, 658, 17, THEME.foreground, BOLD, "right")
        widgets.draw_button(canvas, "Check out", Box(16, 708, 328, 56), THEME.accent, WHITE, self, 16)


def _draw_photo(canvas: Canvas, box: Box, product: str, color: str, size: int) -> None:
    fill = COLORS[color]
    canvas.draw_box(box, blend_colors(WHITE, fill, 0.16), 22)
    canvas.draw_circle(*box.center, round(size * 0.72), blend_colors(WHITE, fill, 0.27))
    canvas.draw_icon(PRODUCTS[product].icon, *box.center, fill, size)
