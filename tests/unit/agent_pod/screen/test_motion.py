"""When a screen counts as settled, on a clock that is ours to move."""

import math

from agent_pod.screen.motion import ANSWER_DRAWN_S, DRAWN_S, FIRST_CHANGE_S, QUIET_S, Motion

BUTTON, SPINNER = {(2, 2)}, {(40, 20)}


def acting(at, motion=None):
    motion = motion or Motion()
    motion.begin_action(at)
    motion.end_input(at)
    return motion


def spinning(motion, since, until):
    for tick in range(round((until - since) * 10)):
        motion.note(since + tick / 10, SPINNER)
    return motion


def test_an_action_that_has_changed_nothing_is_given_half_a_second():
    assert acting(10).rests_at(None) == 10 + FIRST_CHANGE_S == 10.5


def test_each_change_starts_the_quiet_again():
    motion = acting(10)
    for now in (10.02, 10.07, 10.6):
        motion.note(now, BUTTON)
        assert motion.rests_at(None) == now + QUIET_S


def test_an_answer_is_given_time_to_be_drawn_and_no_more_once_it_is():
    motion = acting(10)
    motion.note(10.02, BUTTON)
    assert motion.rests_at(answered=11) == 11 + ANSWER_DRAWN_S
    motion.note(11.02, BUTTON)
    assert motion.rests_at(answered=11) == 11.02 + QUIET_S


def test_a_finished_program_is_given_two_frames_once_it_has_drawn_its_answer():
    motion = acting(10)
    assert motion.drawn_at(None) == math.inf
    motion.note(10.02, BUTTON)
    assert motion.drawn_at(None) == 10.02 + DRAWN_S
    assert motion.drawn_at(answered=10.03) == 10.03 + DRAWN_S
    assert motion.drawn_at(answered=10.05) == math.inf


def test_what_moved_before_the_action_neither_holds_up_the_wait_nor_ends_it():
    motion = spinning(acting(10, spinning(Motion(), 9, 10)), 10, 10.4)
    assert motion.rests_at(None) == 10 + FIRST_CHANGE_S
    motion.note(10.4, BUTTON | SPINNER)
    assert spinning(motion, 10.4, 11).rests_at(None) == 10.4 + QUIET_S


def test_a_spinner_that_an_action_started_holds_up_only_that_action():
    motion = spinning(acting(10), 10, 13)
    assert motion.rests_at(None) > 12.9
    motion.end_action(settled=False)
    assert spinning(acting(13, motion), 13, 14).rests_at(None) == 13 + FIRST_CHANGE_S


def test_a_transition_that_ended_is_waited_for_again():
    motion = spinning(acting(10), 10, 10.7)
    motion.end_action(settled=True)
    assert spinning(acting(10.8, motion), 10.8, 11.5).rests_at(None) > 11.4


def test_a_spinner_that_has_stopped_is_no_longer_ignored():
    assert spinning(Motion(), 9, 10).restless(10) >= SPINNER
    assert spinning(Motion(), 9, 10).restless(11) == set()
