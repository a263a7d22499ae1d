"""The desktop pairs. Each task id contains the id of the evaluation task that it derives from."""

from pairsift.demo.devices import DESKTOP
from pairsift.demo.scenarios.dsl import (
    STUDENT,
    TEACHER,
    Move,
    ScriptedPair,
    ScriptedTask,
    build_failure,
    build_success,
    finish_task,
    press_keys,
    scroll_target,
    submit_answer,
    tap_target,
    type_text,
)


def _build_task(evaluation_id: str, variant: str, instruction: str) -> ScriptedTask:
    return ScriptedTask(f"perturb_osworld_mail_{evaluation_id}_{variant}", instruction, DESKTOP)


def _format_message_target(subject: str) -> str:
    return f'the "{subject}" message'


def _open_email(subject: str, purpose: str = "") -> Move:
    return tap_target(_format_message_target(subject), purpose)


def reply_to_lunch() -> list[ScriptedPair]:
    text = "Noon works for me."
    task = _build_task("3fa1c07e", "91b4d2a6", f'Reply to Omar\'s message about lunch with "{text}"')
    start = (_open_email("Lunch on Friday?", "read it"), tap_target("the Reply button"), type_text(text))
    done = finish_task("the reply has been sent to Omar")
    chosen = build_success(
        task, TEACHER, *start, press_keys("ctrl+enter", "send the reply"), done, has_final_screenshot=True
    )
    discards = build_failure(
        task, STUDENT, *start, tap_target("the Discard button", "send the reply"), done, has_final_screenshot=True
    )
    return [ScriptedPair(chosen, discards)]


def file_invoice() -> list[ScriptedPair]:
    task = _build_task("b82d5e19", "0c7f3a54", "File the March invoice under Receipts.")
    read, done = (
        _open_email("March invoice", "check that it is the invoice"),
        finish_task("the invoice is in Receipts"),
    )
    drag = Move("drag", _format_message_target("March invoice"), "the Receipts folder")
    check = tap_target("the Receipts folder", "confirm the move")
    archives = build_failure(
        task, STUDENT, read, tap_target("the Archive button", "file it"), check, tap_target("the Inbox folder"), done
    )
    return [ScriptedPair(build_success(task, TEACHER, read, drag, check, done), archives)]


def file_photos() -> list[ScriptedPair]:
    task = _build_task("b82d5e19", "e65a18cb", "Move Leo's message about the offsite to Archive.")
    menu = Move("right_click", _format_message_target("Offsite photos"), purpose="see its menu")
    check, done = tap_target("the Archive folder", "confirm the move"), finish_task("Leo's message is archived")
    chosen = build_success(task, STUDENT, menu, tap_target("Archive in the menu"), check, done)
    deletes = build_failure(
        task, STUDENT, menu, tap_target("Delete in the menu", "take it out of the inbox"), check, done
    )
    return [ScriptedPair(chosen, deletes, ("chosen_is_student",))]


def find_booking_code() -> list[ScriptedPair]:
    task = _build_task("6c90f4d3", "27ae81f0", "What is the confirmation code of my hotel booking?")
    down = scroll_target("the message list", "down", "see older messages")
    read = Move("double_click", _format_message_target("Hotel booking"), purpose="open it")
    chosen = build_success(task, TEACHER, down, read, submit_answer("KX-2041"))
    # The answer is right, and the checker demands an exact match.
    answer = submit_answer("The confirmation code is KX-2041.")
    preview, reason = _open_email("Hotel booking", "look for the code"), "The answer does not equal the expected text."
    rejected = build_failure(task, STUDENT, down, preview, answer, checker_reason=reason)
    return [ScriptedPair(chosen, rejected, ("rejected_right",))]


def star_roadmap() -> list[ScriptedPair]:
    task = _build_task("d417b6a2", "5be09c38", "Star the message that has the roadmap attached.")
    roadmap = _format_message_target("Quarterly roadmap")
    read = tap_target(roadmap, "check its attachment")
    star = Move("right_click", roadmap, purpose="see its menu"), tap_target("Add star in the menu")
    chosen = build_success(task, TEACHER, read, *star, finish_task("the roadmap message is starred"))
    search_moves = Move("double_click", roadmap, purpose="find the star"), press_keys("escape", "go back to the list")
    looping = build_failure(task, STUDENT, read, *search_moves, *[tap_target(roadmap, "star it")] * 5)
    return [ScriptedPair(chosen, looping, ("rejected_loops",))]


def delete_draft() -> list[ScriptedPair]:
    task = _build_task("9e25a7c4", "f3d8064b", "Delete Noah's draft of the April invoice.")
    remove, check = press_keys("delete", "move it to Trash"), tap_target("the Trash folder", "confirm that it is there")
    done = finish_task("the draft has been deleted")
    chosen = build_success(task, TEACHER, _open_email("April invoice draft", "select it"), remove, check, done)
    return [
        ScriptedPair(
            chosen, build_failure(task, STUDENT, _open_email("March invoice", "select it"), remove, check, done)
        )
    ]
