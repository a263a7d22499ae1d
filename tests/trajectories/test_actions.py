import pytest

from pairsift.core.trajectories.actions import ActionKind, drop_drag_moves, parse_action, resolve_drag_starts
from pairsift.core.trajectories.coordinates import CoordinateSystem, get_model_coordinates, normalize_point


def parse_phone_action(action, **arguments):
    return parse_action("mobile_use", {"action": action, **arguments}, "")


def parse_desktop_action(action, **arguments):
    return parse_action("computer_use", {"action": action, **arguments}, "")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("left_click", ActionKind.tap),
        ("Click", ActionKind.tap),
        ("long_press", ActionKind.long_press),
        ("double_click", ActionKind.double_click),
        ("double_tap", ActionKind.double_click),
        ("triple_click", ActionKind.triple_click),
        ("right_click", ActionKind.right_click),
        ("middle_click", ActionKind.middle_click),
        ("mouse_move", ActionKind.move),
        ("pinch", ActionKind.other),
    ],
)
def test_action_name_determines_kind_and_is_preserved(name, kind):
    action = parse_desktop_action(name, coordinate=[3, 4.5])
    assert (action.kind, action.name, action.point, action.is_broken) == (kind, name, (3, 4.5), False)


@pytest.mark.parametrize(
    ("action", "text"),
    [
        (parse_desktop_action("type", text=" Hi\n"), " Hi\n"),
        (parse_desktop_action("type", text=0), "0"),
        (parse_desktop_action("key", keys=["Ctrl", "Z"]), "ctrl+z"),
        (parse_desktop_action("key", keys="Ctrl + Z"), "ctrl+z"),
        (parse_phone_action("system_button", button="Back"), "Back"),
        (parse_phone_action("open", text="Clock"), "Clock"),
        (parse_action("open_app", {"app_name": "Clock"}, ""), "Clock"),
        (parse_phone_action("answer", text="7"), "7"),
        (parse_phone_action("terminate", status="failure"), "failure"),
    ],
)
def test_text_argument_is_parsed_for_each_kind(action, text):
    assert action.text == text


@pytest.mark.parametrize(
    ("name", "pixels", "direction"),
    [("scroll", -300, "down"), ("scroll", 3, "up"), ("hscroll", -100, "left"), ("hscroll", 100, "right")],
)
def test_negative_scroll_is_down_or_left(name, pixels, direction):
    action = parse_desktop_action(name, pixels=pixels)
    assert (action.kind, action.direction) == (ActionKind.scroll, direction)


def test_swipe_direction_is_computed_from_its_coordinates():
    swipe = parse_phone_action("swipe", coordinate=[500, 750], coordinate2=[520, 250])
    assert (swipe.point, swipe.end_point, swipe.direction) == ((500, 750), (520, 250), "up")


def test_swipe_requires_an_end_point_or_a_direction():
    swipe = parse_phone_action("swipe", coordinate=[500, 800], direction="Left")
    assert (swipe.point, swipe.end_point, swipe.direction, swipe.is_broken) == ((500, 800), None, "left", False)
    assert parse_phone_action("swipe", coordinate=[500, 800]).is_broken


def test_drag_starts_at_the_preceding_move():
    move, drag = resolve_drag_starts(
        [
            parse_desktop_action("mouse_move", coordinate=[1, 2]),
            parse_desktop_action("left_click_drag", coordinate=[30, 4]),
        ]
    )
    assert (drag.point, drag.end_point, drag.direction) == ((1, 2), (30, 4), "right")
    assert drop_drag_moves((move, drag)) == (drag,)
    assert drop_drag_moves((drag, move)) == (drag, move)


def test_drag_without_a_move_has_no_start_point():
    drag = parse_desktop_action("left_click_drag", coordinate=[30, 4])
    assert (drag.point, drag.end_point, drag.is_broken) == (None, (30, 4), False)


def test_click_without_a_point_is_valid_only_on_desktop():
    assert parse_phone_action("click").is_broken
    assert not parse_desktop_action("left_click").is_broken


def test_action_argument_of_another_tool_is_not_a_screen_action():
    action = parse_action("files", {"action": "open", "text": "a.txt"}, "")
    assert (action.kind, action.name, action.is_broken) == (ActionKind.other, "files", False)


def test_normalize_point_returns_screenshot_fractions():
    assert normalize_point((250, 1100), CoordinateSystem.grid, None) == (0.25, 1.1)
    assert normalize_point((273, -602), CoordinateSystem.pixels, (1080, 2400)) == (0.25, -0.25)


@pytest.mark.parametrize("size", [None, (0, 0)])
def test_normalizing_pixels_requires_a_size(size):
    assert normalize_point((1, 1), CoordinateSystem.pixels, size) is None


@pytest.mark.parametrize(
    ("model_id", "coordinates"),
    [
        ("Qwen/Qwen3-VL-4B-Instruct", CoordinateSystem.grid),
        ("Qwen/Qwen3.5-9B", CoordinateSystem.grid),
        ("Qwen/Qwen2.5-VL-7B-Instruct", CoordinateSystem.pixels),
        ("qwen2_5_vl", CoordinateSystem.pixels),
        ("ByteDance-Seed/UI-TARS-1.5-7B", CoordinateSystem.pixels),
        ("gpt-5.5", None),
    ],
)
def test_model_family_determines_the_coordinate_system(model_id, coordinates):
    assert get_model_coordinates(model_id) is coordinates
