"""Each signal matches the pair that was built to trigger it, and no other."""

import io
import struct
import zlib

import pytest
from PIL import Image, ImageDraw

from pairsift.core.audit.signals import SIGNALS, STRONG_WEIGHT, list_signal_matches
from pairsift.services.screenshots.scan import ensure_scanned, is_scanned
from pairsift.services.snapshots import load_snapshot
from pairsift.store.datasets import find_dataset_by_id, update_dataset
from pairsift.utils import progress
from support.data import DONE, make_pair, make_png, make_tap, make_tool_call, make_trajectory

CHOSEN_RESPONSES = (make_tap(100, 100), make_tap(200, 200), DONE)
REJECTED_RESPONSES = (make_tap(100, 100), make_tap(800, 800), DONE)
SWIPE = make_tool_call("swipe", coordinate=[500, 800], coordinate2=[500, 200])


def make_rejected_trajectory(*responses, **options):
    return make_trajectory(*responses, **{"model": "student", "score": 0.0, **options})


def load_signal_matches(workspace, dataset):
    snapshot = load_snapshot(workspace, dataset)
    return [
        {match.name: match for match in list_signal_matches(pair_row)}
        for pair_row in snapshot.pairs.iter_rows(named=True)
    ]


def make_malformed_pair():
    return make_pair() | {"n_chosen_steps": 99}


# By signal: source rows, of which the last has the signal, and the expected step.
SIGNAL_CASES = {
    "duplicate": ([make_pair(), make_pair()], None),
    "malformed": ([make_malformed_pair()], None),
    "instruction_mismatch": (
        [make_pair(rejected=make_rejected_trajectory(*REJECTED_RESPONSES, instruction="Open the mail"))],
        0,
    ),
    "contradiction": (
        [make_pair(), make_pair(make_trajectory(*REJECTED_RESPONSES), make_rejected_trajectory(*CHOSEN_RESPONSES))],
        None,
    ),
    "same_actions": (
        [make_pair(rejected=make_rejected_trajectory(make_tap(101, 99, "Other words."), make_tap(200, 200), DONE))],
        None,
    ),
    "chosen_no_submit": ([make_pair(make_trajectory(make_tap(100, 100), make_tap(200, 200), make_tap(300, 300)))], 2),
    "chosen_prose_ending": ([make_pair(make_trajectory(make_tap(100, 100), "It is nine o'clock."))], 1),
    "chosen_tagged": ([make_pair(make_trajectory(*CHOSEN_RESPONSES, tags="footgun:custom"))], None),
    "chosen_fails_gate": ([make_pair(make_trajectory(make_tap(100, 100), *[make_tap(200, 200)] * 3, DONE))], 1),
    "chosen_bad_call": ([make_pair(make_trajectory(make_tap(100, 100), make_tap(200, 1200), DONE))], 1),
    "chosen_is_student": ([make_pair(make_trajectory(*CHOSEN_RESPONSES, model="Owner/Student"))], None),
    "chosen_reused": ([make_pair(), make_pair(rejected=make_rejected_trajectory(make_tap(900, 900), DONE))], None),
    "length_skew": (
        [make_pair(rejected=make_rejected_trajectory(*(make_tap(index * 90, 800) for index in range(10))))],
        None,
    ),
    "rejected_shorter": ([make_pair(rejected=make_rejected_trajectory(make_tap(800, 800), DONE))], None),
    "small_margin": ([make_pair(rejected=make_rejected_trajectory(*REJECTED_RESPONSES, score=0.5))], None),
}


@pytest.mark.parametrize("name", SIGNAL_CASES)
def test_signal_matches_its_pair_and_step(name, workspace, import_dataset):
    rows, step = SIGNAL_CASES[name]
    valid_matches, *_, matches = load_signal_matches(workspace, import_dataset([make_pair(task="clock.Valid"), *rows]))

    assert valid_matches == {}
    assert matches[name].step == step


def test_same_actions_ignores_pair_without_rejected_steps(workspace, import_dataset):
    assert "same_actions" not in load_signal_matches(workspace, import_dataset([make_malformed_pair()]))[0]


def test_student_setting_determines_chosen_is_student(workspace, import_dataset):
    dataset = import_dataset([make_pair()])
    update_dataset(workspace, dataset, student="teacher")

    assert "chosen_is_student" in load_signal_matches(workspace, find_dataset_by_id(workspace, dataset.id))[0]


def test_weak_signals_never_outrank_a_strong_signal(workspace, import_dataset):
    scrolling = make_trajectory(*[SWIPE] * 12, DONE, model="student")
    weak = [
        make_pair(scrolling, make_rejected_trajectory(make_tap(index * 100, 800), DONE, score=0.6))
        for index in range(8)
    ]
    prose = make_pair(make_trajectory(make_tap(100, 100), "Done."), task="clock.Prose")
    snapshot = load_snapshot(workspace, import_dataset([*weak, prose]))

    assert len(list_signal_matches(snapshot.get_pair_rows([0])[0])) == 6
    assert snapshot.find_rows(sort="-signal_weight")[0] == 8
    assert snapshot.pairs["signal_weight"][0] < STRONG_WEIGHT


def test_reused_chosen_trajectory_sorts_first(workspace, import_dataset):
    unfinished = make_trajectory(make_tap(100, 100), make_tap(200, 200))
    rows = [
        make_pair(unfinished, task="clock.Once"),
        make_pair(unfinished),
        make_pair(unfinished, make_rejected_trajectory(make_tap(900, 900), DONE)),
    ]

    assert load_snapshot(workspace, import_dataset(rows)).find_rows(sort="-signal_weight").to_list() == [1, 2, 0]


def draw_phone_screenshot(clock="9:41", switch=False, color="white"):
    image = Image.new("RGB", (360, 800), color)
    draw = ImageDraw.Draw(image)
    draw.text((12, 4), clock, fill="black", font_size=14)
    for top in range(100, 700, 60):
        draw.text((20, top), f"Setting {top}", fill="black", font_size=18)
    draw.rectangle((290, 100, 330, 120), fill="blue" if switch else "grey")
    return encode_png(image)


def encode_png(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def corrupt_png(image):
    """The checksums are valid, so only decoding detects the corruption."""
    pixels = b"IDATnot compressed data"
    return (
        image[:33] + struct.pack(">I", len(pixels) - 4) + pixels + struct.pack(">I", zlib.crc32(pixels)) + image[-12:]
    )


def test_scan_detects_each_screenshot_signal(workspace, import_dataset):
    off, ticked, on, other = (
        draw_phone_screenshot(),
        draw_phone_screenshot(clock="9:42"),
        draw_phone_screenshot(switch=True),
        draw_phone_screenshot(color="orange"),
    )
    blank = encode_png(Image.new("RGB", (360, 800), "black"))

    def make_phone_pair(task, chosen=(off, on, other), rejected=(ticked, other, off), responses=CHOSEN_RESPONSES):
        return make_pair(
            make_trajectory(*responses, screenshots=list(chosen)),
            make_rejected_trajectory(*REJECTED_RESPONSES, screenshots=list(rejected)),
            task=f"phone.{task}",
        )

    cases = [
        (make_phone_pair("Valid"), {}),
        (make_phone_pair("Start", rejected=(other, on, off)), {"start_differs": ("rejected", 0)}),
        (
            make_phone_pair("End", (off, other, on), (off, other, draw_phone_screenshot("9:59", True))),
            {"same_ending": ("rejected", 2)},
        ),
        (make_phone_pair("Idle", chosen=(off, ticked, other)), {"chosen_no_effect": ("chosen", 0)}),
        (make_phone_pair("Blank", rejected=(off, blank, on)), {"blank_screen": ("rejected", 1)}),
        (make_phone_pair("Damaged", chosen=(off, corrupt_png(on), other)), {"blank_screen": ("chosen", 1)}),
        (
            make_phone_pair(
                "Loading", (off, blank, other), responses=(CHOSEN_RESPONSES[0], make_tool_call("wait", time=2), DONE)
            ),
            {},
        ),
        # The last screenshot precedes the last tap, so the final screen is unknown.
        (make_phone_pair("Unseen", rejected=(off, on, other), responses=(*CHOSEN_RESPONSES[:2], make_tap(5, 5))), {}),
        (
            make_pair(
                make_trajectory(*CHOSEN_RESPONSES, size=None),
                make_rejected_trajectory(*REJECTED_RESPONSES, size=None),
                task="phone.Text",
            ),
            {},
        ),
    ]
    dataset, progress_updates = import_dataset([match for match, _ in cases]), []
    assert not is_scanned(dataset)

    dataset = ensure_scanned(
        workspace, dataset, lambda _, done_count, total_count: progress_updates.append((done_count, total_count))
    )

    actual = [
        {name: (match.side, match.step) for name, match in signals.items() if SIGNALS[name].needs_screenshots}
        for signals in load_signal_matches(workspace, dataset)
    ]
    assert actual == [expected for _, expected in cases]
    assert len(progress_updates) > 1
    assert progress_updates == sorted(progress_updates)
    assert progress_updates[-1] == (len(cases), len(cases))


def test_interrupted_scan_resumes(workspace, import_dataset, monkeypatch):
    monkeypatch.setattr(progress, "PROGRESS_INTERVAL_S", 0)
    dataset = import_dataset(
        [
            make_pair(make_trajectory(*CHOSEN_RESPONSES, screenshots=[make_png(1)] * 3), task=f"clock.T{index}")
            for index in range(4)
        ]
    )

    def interrupt_scan(stage, done_count, total_count):
        if done_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ensure_scanned(workspace, dataset, interrupt_scan)
    stopped = find_dataset_by_id(workspace, dataset.id)

    assert 0 < stopped.scanned < 4
    assert load_snapshot(workspace, ensure_scanned(workspace, stopped)).find_rows(
        "signal:chosen_no_effect"
    ).to_list() == [0, 1, 2, 3]
