"""After a bare `import`, commands catch up by themselves. Before it, they only say what they found."""

from blueclaw.app.opening import opened_store
from blueclaw.store import cursors
from tests.support.transcripts import Claude, write

SECRET = "plain-words-that-no-pattern-knows"


def look():
    said = []
    with opened_store(current=True, note=said.append, warn=said.append) as store:
        return [summary.goal for summary in store.summaries()], said


def test_nothing_is_imported_unasked_and_everything_once_asked(world):
    path, talk = world.home / ".claude/projects/app/s1.jsonl", Claude().user("One")
    assert look() == ([], [])
    write(path, talk.rows)
    goals, (offer,) = look()
    assert goals == [] and "Claude Code (1 file)" in offer and "`blueclaw import`" in offer
    world.cli("import")
    (world.project / ".env").write_text(f"SHOP_TOKEN={SECRET}\n")
    write(path, talk.user(f"Two {SECRET}").rows)
    (newest, _) = world.json("trace", "list")
    assert newest["goal"].startswith("Two ") and SECRET not in newest["goal"]
    world.cli("import", "--stop")
    write(path, talk.user("Three").rows)
    goals, said = look()
    assert (len(goals), said) == (2, [])


def test_a_store_that_cannot_be_written_is_still_read(world, monkeypatch):
    path = write(world.home / ".claude/projects/app/s1.jsonl", Claude().user("One").rows)
    with opened_store() as store:
        cursors.set_following(store.db, "on")
    assert look() == (["One"], [])
    write(path, Claude().user("One").user("Two").rows)
    following = cursors.following
    monkeypatch.setattr(cursors, "following", lambda db: db.rows("PRAGMA query_only = ON") or following(db))
    goals, (warning,) = look()
    assert goals == ["One"] and "may be missing" in warning
