"""A desktop mail client: mailboxes, a list with a context menu, a reading pane and a reply box."""

from dataclasses import dataclass, replace

from pairsift.demo.apps.mail_messages import EMAILS, Email
from pairsift.demo.drawing import widgets
from pairsift.demo.drawing.canvas import BOLD, MEDIUM, WHITE, Box, Canvas, blend_colors

THEME = widgets.Theme("#3563d9", card="#f4f6fa")
MAILBOXES = {"Inbox": "inbox", "Sent": "send", "Archive": "archive", "Trash": "trash", "Receipts": "folder"}
STAR_COLOR = "#f0a92e"
ROWS_IN_VIEW, ROW_HEIGHT, LIST_TOP = 8, 82, 140


@dataclass(frozen=True)
class Mail:
    mailbox: str = "Inbox"
    scrolled: bool = False
    open_email: Email | None = None
    maximized: bool = False
    menu_email: Email | None = None
    moved: frozenset[tuple[Email, str]] = frozenset()
    starred: frozenset[Email] = frozenset()
    draft: str | None = None
    reply: str | None = None
    notice: str | None = None

    def list_emails(self, mailbox: str) -> list[Email]:
        mailbox_by_email = dict(self.moved)
        return [email for email in EMAILS if mailbox_by_email.get(email, "Inbox") == mailbox]

    def move_email(self, email: Email, mailbox: str) -> Mail:
        moved = frozenset({**dict(self.moved), email: mailbox}.items())
        return replace(self, moved=moved, open_email=None, menu_email=None, notice=f"Moved to {mailbox}")

    def draw(self, canvas: Canvas) -> None:
        _draw_window(canvas)
        self._draw_mailboxes(canvas)
        if self.open_email and self.maximized:
            self._draw_email(canvas, self.open_email, 221)
            canvas.keys["escape"] = replace(self, maximized=False)
        else:
            rows = self._draw_list(canvas)
            if self.open_email:
                self._draw_email(canvas, self.open_email, 601)
            else:
                canvas.draw_circle(940, 400, 48, THEME.card)
                canvas.draw_icon("mail", 940, 400, "#a9b2c4", 44)
                canvas.draw_text("Select a message to read it", 940, 476, 15, THEME.muted, align="center")
            if self.menu_email:
                self._draw_menu(canvas, self.menu_email, *rows[self.menu_email].center)
        if self.notice:
            canvas.draw_box(Box(820, 728, 240, 44), THEME.foreground, 10)
            canvas.draw_icon("check", 844, 750, "#7fdcab", 18)
            canvas.draw_text(self.notice, 864, 750, 14, WHITE, MEDIUM)

    def _draw_mailboxes(self, canvas: Canvas) -> None:
        canvas.draw_box(Box(0, 85, 220, 715), THEME.card)
        canvas.draw_box(Box(220, 85, 1, 715), THEME.divider)
        widgets.draw_button(canvas, "New message", Box(16, 102, 188, 42), THEME.accent, WHITE, self, 14)
        for index, (mailbox, icon) in enumerate(MAILBOXES.items()):
            row, is_open = Box(10, 164 + 42 * index, 200, 38), mailbox == self.mailbox
            y, text_color = row.center[1], THEME.accent if is_open else THEME.foreground
            if is_open:
                canvas.draw_box(row, THEME.tint, 9)
            canvas.draw_icon(icon, 34, y, text_color if is_open else THEME.muted, 18)
            canvas.draw_text(mailbox, 56, y, 14, text_color, BOLD if is_open else MEDIUM)
            if count := len(self.list_emails(mailbox)) + (mailbox == "Sent" and self.reply is not None):
                canvas.draw_text(str(count), 196, y, 13, text_color, MEDIUM, "right")
            canvas.add_target(f"the {mailbox} folder", row, tap=Mail(mailbox, moved=self.moved, starred=self.starred))
        canvas.draw_box(Box(22, 748, 176, 5), THEME.divider, 2)
        canvas.draw_box(Box(22, 748, 48, 5), THEME.accent, 2)
        canvas.draw_text("4.1 GB of 15 GB used", 22, 772, 12, THEME.muted)

    def _draw_list(self, canvas: Canvas) -> dict[Email, Box]:
        canvas.draw_text(self.mailbox, 242, 113, 20, THEME.foreground, BOLD)
        canvas.draw_text("Newest first", 580, 114, 13, THEME.muted, align="right")
        canvas.draw_box(Box(600, 85, 1, 715), THEME.divider)
        area = Box(221, LIST_TOP, 379, ROW_HEIGHT * ROWS_IN_VIEW)
        canvas.add_target("the message list", area, down=replace(self, scrolled=True), up=replace(self, scrolled=False))
        emails = self.list_emails(self.mailbox)
        visible_emails = emails[-ROWS_IN_VIEW:] if self.scrolled else emails[:ROWS_IN_VIEW]
        rows = {email: Box(221, LIST_TOP + ROW_HEIGHT * n, 379, ROW_HEIGHT) for n, email in enumerate(visible_emails)}
        for email, row in rows.items():
            self._draw_row(canvas, email, row)
        if len(emails) > ROWS_IN_VIEW:
            canvas.draw_box(Box(593, 324 if self.scrolled else 144, 4, 470), "#c5cbd8", 2)
        return rows

    def _draw_row(self, canvas: Canvas, email: Email, row: Box) -> None:
        if email in (self.open_email, self.menu_email):
            canvas.draw_box(row, THEME.tint)
            canvas.draw_box(row._replace(width=3), THEME.accent)
        canvas.draw_box(row._replace(height=1), THEME.divider)
        widgets.draw_avatar(canvas, email.sender, 258, row.y + 32, 18)
        canvas.draw_text(email.sender, 288, row.y + 21, 14, THEME.foreground, BOLD)
        canvas.draw_text(email.timestamp, 580, row.y + 21, 12, THEME.muted, align="right")
        canvas.draw_text(email.subject, 288, row.y + 42, 14, THEME.foreground)
        canvas.draw_text(canvas.truncate_text(email.body, 13, 250), 288, row.y + 62, 13, THEME.muted)
        if email in self.starred:
            canvas.draw_icon("star_filled", 571, row.y + 46, STAR_COLOR, 18)
        opened = replace(self, open_email=email, menu_email=None, draft=None, reply=None, notice=None)
        canvas.add_target(
            f'the "{email.subject}" message',
            row,
            tap=opened,
            double_click=replace(opened, maximized=True),
            right_click=replace(self, menu_email=email, notice=None),
            **{f"drop on the {mailbox} folder": self.move_email(email, mailbox) for mailbox in MAILBOXES},
        )

    def _draw_menu(self, canvas: Canvas, email: Email, x: float, y: float) -> None:
        closed = replace(self, menu_email=None)
        items = (
            ("Reply", "reply", replace(closed, open_email=email, draft="")),
            ("Add star", "star", replace(closed, starred=self.starred | {email})),
            ("Archive", "archive", self.move_email(email, "Archive")),
            ("Delete", "trash", self.move_email(email, "Trash")),
        )
        menu = Box(x, min(y, 630), 184, 156)
        canvas.draw_box(menu._replace(y=menu.y + 2).add_margin(2), THEME.divider, 12)
        canvas.draw_box(menu, WHITE, 10, outline="#c5cbd8")
        for index, (label, icon, next_screen) in enumerate(items):
            item = Box(x, menu.y + 6 + 36 * index, 184, 36)
            canvas.draw_icon(icon, x + 24, item.center[1], THEME.muted, 18)
            canvas.draw_text(label, x + 46, item.center[1], 14, THEME.foreground)
            canvas.add_target(f"{label} in the menu", item, tap=next_screen)
        canvas.keys["escape"] = closed

    def _draw_email(self, canvas: Canvas, email: Email, edge: float) -> None:
        left, width = edge + 32, canvas.width - edge - 64
        tools = (
            ("Reply", "reply", replace(self, draft=self.draft or "")),
            ("Forward", "forward", self),
            ("Archive", "archive", self.move_email(email, "Archive")),
            ("Delete", "trash", self.move_email(email, "Trash")),
        )
        for index, (label, icon, next_screen) in enumerate(tools):
            tool = Box(left + 108 * index, 96, 100, 34)
            canvas.draw_box(tool, WHITE, 8, outline=THEME.divider)
            canvas.draw_icon(icon, tool.x + 20, 113, THEME.muted, 17)
            canvas.draw_text(label, tool.x + 36, 113, 13, THEME.foreground, MEDIUM)
            canvas.add_target(f"the {label} button", tool, tap=next_screen)
        canvas.keys["delete"] = self.move_email(email, "Trash")
        canvas.draw_box(Box(edge, LIST_TOP, canvas.width - edge, 1), THEME.divider)
        canvas.draw_text(email.subject, left, 182, 24, THEME.foreground, BOLD)
        widgets.draw_avatar(canvas, email.sender, left + 20, 238, 20)
        canvas.draw_text(email.sender, left + 52, 229, 15, THEME.foreground, BOLD)
        canvas.draw_text(f"{email.sender.lower()}@example.com · to me", left + 52, 249, 13, THEME.muted)
        canvas.draw_text(email.timestamp, left + width, 229, 13, THEME.muted, align="right")
        for y, line in ((298, "Hi,"), (334, email.body), (370, "Best,"), (394, email.sender)):
            canvas.draw_text(line, left, y, 15, THEME.foreground)
        if email.attachment:
            canvas.draw_box(Box(left, 424, 200, 52), THEME.card, 10, outline=THEME.divider)
            canvas.draw_icon("file", left + 26, 450, "#e2604f")
            canvas.draw_text(email.attachment, left + 48, 450, 14, THEME.foreground, MEDIUM)
        self._draw_reply(canvas, email, Box(left, 500, width, 200))

    def _draw_reply(self, canvas: Canvas, email: Email, box: Box) -> None:
        if self.draft is not None:
            canvas.draw_box(box, WHITE, 12, outline=THEME.accent)
            canvas.draw_text(f"To: {email.sender}", box.x + 20, box.y + 26, 13, THEME.muted, MEDIUM)
            widgets.draw_field_text(
                canvas, THEME, Box(box.x + 20, box.y + 50, 500, 30), self.draft, "Write a reply", True
            )
            sent = replace(self, draft=None, reply=self.draft, notice="Message sent")
            widgets.draw_button(canvas, "Send", Box(box.x + 20, box.bottom - 56, 92, 38), THEME.accent, WHITE, sent, 14)
            discarded = replace(self, draft=None, notice="Draft discarded")
            widgets.draw_button(
                canvas,
                "Discard",
                Box(box.x + 122, box.bottom - 56, 92, 38),
                THEME.card,
                THEME.foreground,
                discarded,
                14,
            )
            canvas.keys["ctrl+enter"] = sent
            canvas.on_type = lambda text: replace(self, draft=f"{self.draft}{text}")
        elif self.reply:
            canvas.draw_box(box._replace(height=88), THEME.card, 12)
            canvas.draw_text(f"You replied to {email.sender}", box.x + 20, box.y + 26, 13, THEME.muted, MEDIUM)
            canvas.draw_text(self.reply, box.x + 20, box.y + 58, 15, THEME.foreground)


def _draw_window(canvas: Canvas) -> None:
    """Draw the desktop's top bar and the app's title bar."""
    canvas.draw_box(Box(0, 0, canvas.width, 28), "#171a22")
    canvas.draw_text("Activities", 16, 14, 13, WHITE, MEDIUM)
    canvas.draw_text(f"Tue 14 Apr  {canvas.clock}", canvas.width / 2, 14, 13, WHITE, MEDIUM, "center")
    for index, icon in enumerate(("wifi", "sound", "battery_level")):
        canvas.draw_icon(icon, 1204 + 26 * index, 14, WHITE, 17)
    canvas.draw_box(Box(0, 28, canvas.width, 57), "#27407f")
    canvas.draw_icon("mail", 34, 56, WHITE, 24)
    canvas.draw_text("Mail", 58, 56, 18, WHITE, BOLD)
    canvas.draw_box(Box(420, 39, 440, 35), blend_colors("#27407f", WHITE, 0.16), 9)
    canvas.draw_icon("search", 442, 56, "#cdd7f2", 17)
    canvas.draw_text("Search mail", 462, 56, 14, "#cdd7f2")
    canvas.draw_icon("minus", 1214, 56, WHITE, 18)
    canvas.draw_icon("close", 1252, 56, WHITE, 18)
