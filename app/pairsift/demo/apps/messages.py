"""A text messenger: an inbox with search and selection, and a chat."""

from dataclasses import dataclass, replace

from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import BOLD, MEDIUM, WHITE, Box, Canvas

THEME = widgets.Theme(accent="#2f6bed")
# By contact: the last message's timestamp, and the messages, which alternate and end with an incoming one.
CHATS = {
    "Maria": ("9:12", ("Did the invoice go out?", "Yes, on Friday afternoon", "Perfect, thank you!")),
    "Leo": ("8:47", ("Climbing on Thursday?", "Count me in", "How warm is it in Lisbon today?")),
    "Priya": ("8:05", ("The slides look great", "Thanks! Any changes?", "Just the title on page 4")),
    "Sam": ("Mon", ("The flat is ready for you", "Great, how do I get in?", "The door code is 4827")),
    "Maya": ("Mon", ("Coffee tomorrow?", "Yes! The place by the park?", "That one. See you at 10")),
    "Noah": ("Sun", ("Left my scarf at yours", "I'll bring it along", "You're the best")),
    "Ines": ("Sat", ("Landed safely", "Welcome home!", "Dinner soon?")),
    "Mateo": ("Fri", ("Is the bike still for sale?", "It is", "I can come by at six")),
}


@dataclass(frozen=True)
class Inbox:
    query: str | None = None
    selected: str | None = None
    pinned: str | None = None
    archived: str | None = None

    def draw(self, canvas: Canvas) -> None:
        widgets.draw_phone_frame(canvas, THEME)
        self._draw_header(canvas)
        prefix = (self.query or "").lower()
        names = [name for name in CHATS if name != self.archived and name.lower().startswith(prefix)]
        for index, name in enumerate(sorted(names, key=lambda name: name != self.pinned)):
            self._draw_conversation(canvas, name, Box(8, 164 + 72 * index, 344, 70))
        if self.query is not None:
            widgets.draw_keyboard(canvas, THEME)
            canvas.on_type = lambda text: replace(self, query=f"{self.query}{text}")
            canvas.keys["Back"] = replace(self, query=None)
        elif self.archived:
            canvas.draw_box(Box(12, 724, 336, 48), THEME.foreground, 10)
            canvas.draw_text("1 conversation archived", 28, 748, 14, WHITE)
            canvas.draw_text("Undo", 332, 748, 14, "#9dbcff", BOLD, "right")

    def _draw_header(self, canvas: Canvas) -> None:
        if self.selected:
            done = replace(self, selected=None)
            widgets.draw_icon_button(canvas, "the close icon", "close", 28, 68, THEME.foreground, done)
            canvas.draw_text("1 selected", 56, 68, 19, THEME.foreground, MEDIUM)
            widgets.draw_icon_button(
                canvas, "the pin icon", "pin", 240, 68, THEME.accent, replace(done, pinned=self.selected)
            )
            archived = replace(done, archived=self.selected)
            widgets.draw_icon_button(canvas, "the archive icon", "archive", 284, 68, THEME.accent, archived)
            canvas.draw_icon("trash", 328, 68, THEME.accent)
        else:
            canvas.draw_text("Messages", 20, 68, 27, THEME.foreground, BOLD)
            canvas.draw_icon("pencil", 328, 68, THEME.accent)
        bar = Box(16, 104, 328, 46)
        canvas.draw_box(bar, THEME.card, 23)
        canvas.draw_icon("search", 42, 127, THEME.muted, 20)
        widgets.draw_field_text(
            canvas, THEME, Box(64, 104, 260, 46), self.query or "", "Search", self.query is not None
        )
        canvas.add_target("the search bar", bar, tap=replace(self, query=self.query or ""))

    def _draw_conversation(self, canvas: Canvas, name: str, row: Box) -> None:
        timestamp, messages = CHATS[name]
        y = row.center[1]
        if name == self.selected:
            canvas.draw_box(row, THEME.tint, 18)
            canvas.draw_circle(44, y, 24, THEME.accent)
            canvas.draw_icon("check", 44, y, WHITE)
        else:
            widgets.draw_avatar(canvas, name, 44, y, 24)
        canvas.draw_text(name, 82, y - 11, 16, THEME.foreground, BOLD)
        canvas.draw_text(messages[-1], 82, y + 12, 14, THEME.muted)
        canvas.draw_text(timestamp, 340, y - 11, 12, THEME.muted, align="right")
        if name == self.pinned:
            canvas.draw_icon("pin", 332, y + 12, THEME.accent, 17)
        chat = Chat(name, replace(self, query=None, selected=None))
        canvas.add_target(f"the conversation with {name}", row, tap=chat, long_press=replace(self, selected=name))


@dataclass(frozen=True)
class Chat:
    contact: str
    inbox: Inbox
    draft: str | None = None
    sent: tuple[str, ...] = ()

    def draw(self, canvas: Canvas) -> None:
        widgets.draw_phone_frame(canvas, THEME)
        widgets.draw_back_button(canvas, THEME, self.inbox)
        widgets.draw_avatar(canvas, self.contact, 74, 68, 19)
        canvas.draw_text(self.contact, 104, 60, 17, THEME.foreground, BOLD)
        canvas.draw_text("Mobile", 104, 79, 12, THEME.muted)
        canvas.draw_icon("video", 290, 68, THEME.foreground)
        widgets.draw_icon_button(canvas, "the three-dot menu", "more", 332, 68, THEME.foreground, self)
        canvas.draw_box(Box(0, 100, 360, 1), THEME.divider)
        self._draw_thread(canvas)
        self._draw_composer(canvas, 746 if self.draft is None else widgets.KEYBOARD_TOP - 32)
        if self.draft is not None:
            widgets.draw_keyboard(canvas, THEME)
            canvas.on_type = lambda text: replace(self, draft=f"{self.draft}{text}")
            canvas.keys["Back"] = replace(self, draft=None)

    def _draw_thread(self, canvas: Canvas) -> None:
        timestamp, messages = CHATS[self.contact]
        canvas.draw_text(
            f"Today {timestamp}" if ":" in timestamp else f"{timestamp} 6:20 PM",
            180,
            128,
            12,
            THEME.muted,
            MEDIUM,
            "center",
        )
        y = 150.0
        for index, message in enumerate(messages):
            y = _draw_bubble(canvas, message, y, is_outgoing=index % 2 == 1)
        if self.sent:
            canvas.draw_text("Just now", 180, y + 16, 12, THEME.muted, MEDIUM, "center")
            y += 38
            for message in self.sent:
                y = _draw_bubble(canvas, message, y, is_outgoing=True)
            canvas.draw_text("Delivered", 340, y + 2, 11, THEME.muted, align="right")

    def _draw_composer(self, canvas: Canvas, y: float) -> None:
        canvas.draw_icon("plus", 26, y, THEME.accent)
        field = Box(48, y - 22, 248, 44)
        canvas.draw_box(field, THEME.card, 22)
        widgets.draw_field_text(
            canvas, THEME, field.add_margin(-16), self.draft or "", "Text message", self.draft is not None
        )
        canvas.add_target("the message field", field, tap=replace(self, draft=self.draft or ""))
        canvas.draw_circle(326, y, 22, THEME.accent if self.draft else THEME.card)
        sent = replace(self, draft="", sent=(*self.sent, self.draft)) if self.draft else self
        widgets.draw_icon_button(canvas, "the Send button", "send", 327, y, WHITE if self.draft else THEME.muted, sent)


def _draw_bubble(canvas: Canvas, message: str, top: float, is_outgoing: bool) -> float:
    """Draw one message, and return the y coordinate of the next."""
    width = canvas.measure_text(message, 15) + 30
    bubble = Box(344 - width if is_outgoing else 16, top, width, 42)
    color = THEME.accent if is_outgoing else THEME.card
    canvas.draw_box(bubble, color, 20)
    canvas.draw_box(Box(bubble.right - 20 if is_outgoing else bubble.x, top + 22, 20, 20), color, 5)
    canvas.draw_text(message, *bubble.center, 15, WHITE if is_outgoing else THEME.foreground, align="center")
    return bubble.bottom + 10
