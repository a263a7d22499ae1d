"""The order of the demo's rows."""

from itertools import zip_longest

from pairsift.demo.scenarios import desktop, phone
from pairsift.demo.scenarios.dsl import ScriptedPair


def build_demo_pairs() -> list[ScriptedPair]:
    """Interleave the tasks' pairs, so that the first page of a list shows different tasks."""
    by_task = [
        phone.send_message(),
        phone.enable_dark_theme(),
        desktop.reply_to_lunch(),
        phone.buy_mugs(),
        phone.read_forecast(),
        phone.add_alarm(),
        desktop.file_invoice(),
        phone.pin_chat(),
        phone.find_software_version(),
        phone.buy_lamp(),
        desktop.star_roadmap(),
        phone.turn_off_alarm(),
        phone.send_weather(),
        desktop.find_booking_code(),
        phone.save_battery(),
        phone.find_door_code(),
        desktop.file_photos(),
        desktop.delete_draft(),
    ]
    return [pair for pairs in zip_longest(*by_task) for pair in pairs if pair]
