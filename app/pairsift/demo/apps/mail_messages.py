"""The emails of the demo's mail client."""

from typing import NamedTuple


class Email(NamedTuple):
    sender: str
    subject: str
    timestamp: str
    body: str
    attachment: str | None = None


EMAILS = (
    Email("Priya", "Design review moved", "9:20", "The review is now on Thursday at 3 PM, in the Cedar room."),
    Email("Omar", "Lunch on Friday?", "8:54", "A new noodle bar has opened next door. Shall we try it at noon?"),
    Email("Ines", "March invoice", "8:31", "The invoice for March is attached. It is due on 30 April.", "march.pdf"),
    Email("Noah", "April invoice draft", "Mon", "This is only a draft, so please don't file it yet.", "draft.pdf"),
    Email("Leo", "Offsite photos", "Mon", "I put the best ones in the team album. Add yours when you can."),
    Email("Maya", "Quarterly roadmap", "Mon", "Here is the plan for next quarter, with dates.", "roadmap.pdf"),
    Email("Sam", "Bike room access", "Sun", "Your badge now opens the bike room on the ground floor."),
    Email("Mateo", "Reading group", "Sat", "We are on chapter six this week. Bring a question."),
    Email("Maria", "Hotel booking", "Fri", "You are booked for two nights. The confirmation code is KX-2041."),
    Email("Omar", "Parking permits", "Fri", "Permits for the summer are ready at the front desk."),
    Email("Priya", "Welcome, Mateo", "Thu", "Mateo joins the team on Monday. Come and say hello."),
)
