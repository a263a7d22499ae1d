import io
from typing import Any

from PIL import Image

from pairsift.demo.scenarios.rows import build_demo_pairs
from pairsift.demo.simulator import SimulatedStep, simulate_trajectory

PAIRS = build_demo_pairs()
TRAJECTORIES = list(dict.fromkeys(trajectory for pair in PAIRS for trajectory in (pair.chosen, pair.rejected)))


def list_target_names(step: SimulatedStep, point: list[int]) -> list[str]:
    """Return the names of the targets at a normalized `point`, topmost first."""
    canvas = step.view.build_canvas()
    x, y = point[0] / 1000 * canvas.width, point[1] / 1000 * canvas.height
    return [target.name for target in reversed(canvas.targets) if target.box.contains(x, y)]


def test_coordinates_are_inside_the_named_target() -> None:
    pointer_moves = [
        (move, step)
        for trajectory in TRAJECTORIES
        for move, step in zip(trajectory.moves, simulate_trajectory(trajectory).steps, strict=True)
        if move.target
    ]
    assert len(pointer_moves) > 100
    for move, step in pointer_moves:
        target_names = list_target_names(step, step.calls[0]["coordinate"])
        assert move.target in step.action_text
        assert move.target in (target_names if move.gesture == "scroll" else target_names[:1]), step.response
        if move.gesture == "drag":
            assert list_target_names(step, step.calls[1]["coordinate"]) == [move.text]


def test_chosen_actions_change_the_screen_except_submissions() -> None:
    for pair in PAIRS:
        simulation = simulate_trajectory(pair.chosen)
        screen_states = [step.view.screen for step in simulation.steps] + [simulation.final_view.screen]
        for step_index, move in enumerate(pair.chosen.moves):
            submits = move.gesture in ("finish", "answer", "say")
            assert (screen_states[step_index] == screen_states[step_index + 1]) == submits, (
                pair.chosen.task.task_id,
                move,
            )


def test_first_pair_diverges_after_a_common_prefix() -> None:
    chosen, rejected = simulate_trajectory(PAIRS[0].chosen), simulate_trajectory(PAIRS[0].rejected)

    assert [step.view for step in chosen.steps[:4]] == [step.view for step in rejected.steps[:4]]
    assert (chosen.final_view.screen.contact, rejected.final_view.screen.contact) == ("Maya", "Maria")
    assert chosen.final_view.screen.sent == rejected.final_view.screen.sent == ("Running 10 minutes late",)


def test_models_differ_in_action_text_and_coordinates() -> None:
    teacher, student = simulate_trajectory(PAIRS[0].chosen).steps[0], simulate_trajectory(PAIRS[0].rejected).steps[0]
    offsets = [abs(a - b) for a, b in zip(teacher.calls[0]["coordinate"], student.calls[0]["coordinate"], strict=True)]

    assert teacher.action_text != student.action_text
    assert 0 < max(offsets) <= 16


def test_wrong_chosen_trajectory_sets_a_pm_alarm_with_full_return() -> None:
    (trajectory,) = [pair.chosen for pair in PAIRS if "chosen_wrong" in pair.planted_defects]
    alarm = simulate_trajectory(trajectory).final_view.screen.alarms[0]

    assert (trajectory.task.instruction, trajectory.episode_return) == ("Set an alarm for 6:45 AM.", 1.0)
    assert (alarm.time, alarm.meridiem) == ("6:45", "PM")


def test_trajectories_use_every_action_of_the_system_prompt() -> None:
    for device in {trajectory.task.device for trajectory in TRAJECTORIES}:
        steps = [
            step
            for trajectory in TRAJECTORIES
            if trajectory.task.device is device
            for step in simulate_trajectory(trajectory).steps
        ]
        offered = {signature.split("(")[0] for signature in device.actions.split("), ")}
        assert {call["action"] for step in steps for call in step.calls} == offered


def test_png_round_trip_preserves_pixels(demo_records: list[dict[str, Any]]) -> None:
    expected = simulate_trajectory(TRAJECTORIES[0]).steps[0].view.build_canvas().render_image()
    decoded = Image.open(io.BytesIO(demo_records[0]["processed_images"][0]))

    assert (decoded.size, decoded.tobytes()) == ((720, 1600), expected.tobytes())
