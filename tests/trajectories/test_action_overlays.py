import pytest

from pairsift.core.trajectories.action_overlays import build_overlays, compute_crop_box
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.responses import parse_response
from support.data import make_tap, make_tool_call

PHONE_SIZE = (1080, 2400)


def parse_overlays(response, coordinates=CoordinateSystem.grid, size=PHONE_SIZE):
    return build_overlays(parse_response(response).actions, coordinates, size)


def test_grid_and_resized_pixel_coordinates_scale_to_the_screenshot():
    assert parse_overlays(make_tap(500, 250))[0].point == (540, 600)
    assert parse_overlays(make_tap(546, 1204), CoordinateSystem.pixels)[0].point == pytest.approx((540, 1200))


def test_xml_and_json_calls_have_the_same_overlay():
    xml = "<function=mobile_use><parameter=action>click</parameter><parameter=coordinate>[500, 250]</parameter>"
    assert parse_overlays(f"<tool_call>{xml}</function></tool_call>")[0].point == (540, 600)


def test_off_screen_point_is_captioned_and_clamped():
    (overlay,) = parse_overlays(make_tap(1200, -5))
    assert (overlay.is_off_screen, overlay.needs_caption, overlay.point) == (True, True, (1080, 0))
    assert parse_overlays(make_tap(1200, 5), size=None)[0].is_off_screen
    assert compute_crop_box([overlay], PHONE_SIZE) is None


def test_swipes_and_drags_are_arrows():
    (swipe,) = parse_overlays(make_tool_call("swipe", coordinate=[500, 750], coordinate2=[500, 250]))
    assert (swipe.point, swipe.end_point, swipe.angle, swipe.is_implied) == ((540, 1800), (540, 600), -90, False)
    moves = [
        make_tool_call(action, tool="computer_use", coordinate=[x, 500])
        for action, x in (("mouse_move", 250), ("left_click_drag", 750))
    ]
    (drag,) = parse_overlays("\n".join(moves))
    assert (drag.point, drag.end_point) == ((270, 1200), (810, 1200))


def test_scroll_has_a_centered_implied_arrow():
    (scroll,) = parse_overlays(make_tool_call("scroll", tool="computer_use", pixels=-300))
    assert (scroll.is_implied, scroll.needs_caption, scroll.angle, scroll.point[0]) == (True, True, 90, 540)


def test_crop_box_is_inside_the_screenshot():
    left, top, width, height = compute_crop_box(parse_overlays(make_tap(1000, 0)), PHONE_SIZE)
    assert (left + width, top) == pytest.approx((1080, 0))
    assert width > height > 0
