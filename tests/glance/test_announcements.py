import pytest
from msgspec.structs import replace

from blueclaw.config.glance import GlanceConfig
from blueclaw.glance.announcements import Announcements
from blueclaw.record.clock import SECOND
from blueclaw.record.session import Session

SESSION = Session(session_id="s", agent="claude-code", state="working", since=0, pid=1)


def announced(home, *moments, surfaces=({},)):
    """Each moment is a state, since when, for how many polls it is seen, and perhaps more fields."""
    watchers, said, now = [Announcements(GlanceConfig(**config), home) for config in surfaces], [], 1000 * SECOND
    for state, since, polls, *more in moments:
        for _ in range(polls):
            now += SECOND // 3
            for watcher in watchers:
                said += watcher.due([replace(SESSION, state=state, since=int(since * SECOND), **dict(*more))], now)
    return [session.indicator for session in said]


@pytest.mark.parametrize("surfaces", [[{}], [{}, {}], [{"sound": False, "desktop": False}, {}]])
def test_each_change_is_announced_once(tmp_path, surfaces):
    states = ["responded", "working", "blocked", "blocked", "working", "failed", "responded", "dead"]
    moments = [(state, 10 * number, 9) for number, state in enumerate(states)]
    assert announced(tmp_path, *moments, surfaces=surfaces) == ["blocked", "blocked", "failed", "responded", "dead"]


def test_what_only_looks_like_a_change_is_not(tmp_path):
    flicker, moved, suspended = ("responded", 5, 1), ("responded", 10.2, 9), ("stale", 30, 9)
    moments = [("working", 0, 1), flicker, ("working", 6, 9), ("responded", 10, 9), moved, suspended, moved]
    assert announced(tmp_path, *moments) == ["responded"]


def test_the_states_can_be_chosen(tmp_path):
    moments = [("working", 0, 1), ("responded", 10, 9), ("blocked", 20, 9)]
    assert announced(tmp_path, *moments, surfaces=[{"notify_on": ["blocked"]}]) == ["blocked"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [({}, ["doubted", "asking", "responded"]), ({"notify_on": ["looping", "doubted"]}, ["looping", "doubted"])],
)
def test_loops_and_doubts_can_be_chosen_and_the_users_own_esc_is_never_announced(tmp_path, config, expected):
    moments = [
        ("working", 0, 9),
        ("working", 0, 9, {"alarms": {"loop": 1}}),
        ("responded", 10, 9, {"interrupted": True}),
        ("responded", 20, 9, {"alarms": {"tampering": 1}}),
        ("responded", 30, 9, {"asks": True}),
        ("responded", 40, 9),
    ]
    assert announced(tmp_path, *moments, surfaces=[config]) == expected
