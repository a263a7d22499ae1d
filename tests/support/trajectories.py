"""Builders for trajectories of one task that differ by `number`."""

from support.data import DONE, make_tap, make_trajectory


def make_good_trajectory(number, **options):
    return make_trajectory(make_tap(100, 100), make_tap(200 + 40 * number, 200), DONE, **options)


def make_bad_trajectory(number, score=0.0, **options):
    return make_trajectory(
        make_tap(100, 100), make_tap(200 + 40 * number, 800), DONE, model="student", score=score, **options
    )


def replace_score(trajectory, score):
    return trajectory | {"score": score}


def make_looping_trajectory(*responses, **options):
    return make_trajectory(*responses, model="student", score=0.0, **options)
