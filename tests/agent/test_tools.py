import gzip
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.agent import watching
from blueclaw.agent.tools.wipes import assess
from tests.support.model_server import Say, call, sh

ARTICLE = "The main text of the page, which goes on for long enough to count as its article. " * 6


def pdf_of(*pages):
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{' '.join(f'{4 + 2 * n} 0 R' for n in range(len(pages)))}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for n, words in enumerate(pages):
        ink = f"BT /F 12 Tf 20 100 Td ({words}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * n} 0 R>>"
        )
        objects.append(f"<</Length {len(ink)}>>stream\n{ink}\nendstream")
    body = "".join(f"{n} 0 obj\n{content}\nendobj\n" for n, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


@pytest.fixture
def site():
    asked, meeting = [], threading.Barrier(2)

    class Pages(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            asked.append((self.headers["host"].partition(":")[0], self.path))
            page = f"<html><body><nav><a href='/'>Menu</a></nav><script>spy()</script><article><p>{ARTICLE}</p></article></body></html>"
            status, headers, body = {
                "/page": (200, {"content-type": "text/html"}, page.encode()),
                "/latin": (200, {"content-type": "text/plain; charset=latin-1"}, b"caf\xe9"),
                "/away": (302, {"location": f"http://localhost:{server.server_port}/latin"}, b""),
                "/to-file": (302, {"location": "file:///nowhere"}, b""),
                "/loop": (302, {"location": "/loop"}, b""),
                "/bomb": (
                    200,
                    {"content-encoding": "gzip"},
                    gzip.compress(bytes(30_000_000)) if self.path == "/bomb" else b"",
                ),
                "/paper": (200, {}, pdf_of("On paper")),
            }.get(self.path, (int(self.path[1:]) if self.path[1:].isdigit() else 200, {}, b"body"))
            if self.path == "/meet":
                meeting.wait(10)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for _ in range(40 if self.path == "/drip" else 1):
                self.wfile.write(body)
                time.sleep(0.1 * (self.path == "/drip"))

    server = ThreadingHTTPServer(("127.0.0.1", 0), Pages)
    server.handle_error = lambda *_: None
    server.asked, server.get = (
        asked,
        lambda path: call("http_request", url=f"http://127.0.0.1:{server.server_port}{path}"),
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_pages_come_back_as_text(world, site):
    world.configure(allowlist_domains=["127.0.0.1"])
    page, latin, paper = (step.output for step in world.turn(*map(site.get, ("/page", "/latin", "/paper"))).steps)
    assert (page, latin) == (ARTICLE.strip(), "café")
    assert "On paper" in paper


def test_http_failures_have_a_class(world, site):
    world.configure(allowlist_domains=["127.0.0.1"], timeouts={"http_s": 1})
    expected = {"/404": "not_found", "/429": "rate_limit", "/401": "auth", "/500": "network", "/drip": "timeout"}
    expected |= {"/loop": "network", "/bomb": "unknown", "/to-file": "schema"}
    run = world.turn(*map(site.get, expected), call("http_request", url="ftp://127.0.0.1/"))
    assert [step.error_class for step in run.steps] == [*expected.values(), "schema"]


def test_the_allowlist_is_checked_at_every_redirect(world, site):
    world.configure(allowlist_domains=["127.0.0.1"])
    run = world.turn(site.get("/away"))
    assert (run.steps[0].status, site.asked) == ("denied", [("127.0.0.1", "/away")])
    assert [(a.need, a.subject, a.granted, a.by) for a in run.approvals] == [("domain", "localhost", False, "policy")]
    run = world.turn(site.get("/away"), allow=("localhost",))
    assert (run.steps[0].output, run.approvals[0].by) == ("café", "flag")


def test_a_listed_name_in_the_wrong_place_is_no_pass(world, site):
    world.configure(allowlist_domains=["github.com"])
    url = f"http://github.com@127.0.0.1:{site.server_port}/github.com"
    assert (world.turn(call("http_request", url=url)).steps[0].status, site.asked) == ("denied", [])


def test_reads_in_one_reply_run_side_by_side(world, site):
    world.configure(allowlist_domains=["127.0.0.1"])
    assert [step.output for step in world.turn(Say(calls=site.get("/meet").calls * 2)).steps] == ["body", "body"]


def test_web_search_shows_results_and_failures(world, monkeypatch):
    from ddgs.ddgs import DDGS
    from ddgs.exceptions import RatelimitException

    def text(_, query, **__):
        if query == "again":
            raise RatelimitException("slow down")
        return [{"title": "Django", "href": "https://example.com/d", "body": f"About {query}"}]

    monkeypatch.setattr(DDGS, "text", text)
    found, refused = world.turn(call("web_search", query="frameworks"), call("web_search", query="again")).steps
    assert (found.output, refused.error_class) == ("Django\nhttps://example.com/d\nAbout frameworks", "rate_limit")


def test_pdfs_are_read_by_page_and_searched(world):
    (world.workspace / "a.pdf").write_bytes(pdf_of("First words", "The Needle is here", "Last words"))
    (world.workspace / "bad.pdf").write_text("no")
    read, search = "pdf_read", "pdf_search"
    run = world.turn(
        call(read, path="a.pdf", pages="1,3"),
        call(read, path="a.pdf", pages=2),
        call(search, path="a.pdf", query="needle"),
        call(read, path="a.pdf", pages="9"),
        call(read, path="bad.pdf"),
    )
    assert [step.output for step in run.steps[:3]] == [
        "[Page 1 of 3]\nFirst words\n\n[Page 3 of 3]\nLast words",
        "[Page 2 of 3]\nThe Needle is here",
        "Page 2: The Needle is here",
    ]
    assert [step.error_class for step in run.steps[3:]] == ["schema", "schema"]


def test_file_tools_stay_in_the_workspace(world):
    (world.home / "outside").write_text("private")
    (world.workspace / "link").symlink_to(world.home / "outside")
    (world.workspace / "door").symlink_to(world.home)
    (world.workspace / "dangling").symlink_to(world.home / "new")
    paths = [
        "../../outside",
        str(world.home / "outside"),
        "~/outside",
        "link",
        "door/outside",
        "dangling",
        "../workspace2/a",
    ]
    run = world.turn(
        *(c for path in paths for c in (call("file_read", path=path), call("file_write", path=path, content="x")))
    )
    assert {step.error_class for step in run.steps} == {"sandbox"}
    assert ((world.home / "outside").read_text(), (world.home / "new").exists()) == ("private", False)


def test_an_edit_changes_nothing_else(world):
    path = world.workspace / "a.txt"
    path.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9 two\r\n")
    path.chmod(0o751)
    os.mkfifo(world.workspace / "pipe")
    edits = [("one\ntwo", "1\n2"), ("\n", "x"), ("absent", "x")]
    run = world.turn(
        *(call("file_edit", path="a.txt", old_text=old, new_text=new) for old, new in edits),
        call("file_read", path="a.txt", offset=2, limit=1),
        call("file_read", path="pipe"),
    )
    assert [step.status for step in run.steps] == ["success", "error", "error", "success", "error"]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbf1\r\n2\r\ncaf\xe9 two\r\n", 0o751)
    assert run.steps[3].output == "2\t2\n[The file goes on: read it with offset=3.]"


@pytest.mark.parametrize("other_files", [0, watching.NOTIFY_ABOVE + 1])
def test_each_step_has_its_own_file_changes(world, other_files):
    for number in range(other_files):
        (world.workspace / f"other{number}").touch()
    (world.workspace / "old").write_text("1")
    commands = [
        "mkdir -p a/b; echo 1 > a/b/new; printf 2 > old",
        "cat old",
        "mv a c",
        "echo 2 > c/b/new",
        "rm -r c old; mkdir old; touch old/x $'\\xff'",
    ]

    def script(seen):
        (world.workspace / "persons").write_text(str(seen.step))
        return sh(commands[seen.step]) if seen.step < len(commands) else Say("Done.")

    world.server.script = script
    assert [{c.path: c.change for c in step.changes} for step in world.turn().steps] == [
        {"a/b/new": "created", "old": "changed"},
        {},
        {"a/b/new": "deleted", "c/b/new": "created"},
        {"c/b/new": "changed"},
        {"c/b/new": "deleted", "old": "deleted", "old/x": "created", "\\xff": "created"},
    ]


WIPES = [
    *("rm -rf ./$UNSET/*", "rm -rf $(ls)", 'for f in *; do rm -rf "$f"; done', "rm -rf {src,build}", "D=.; rm -rf $D"),
    *(
        "rm -rf .",
        "rm -rf ./",
        "rm -rf *",
        "rm -fr ./*",
        "rm *",
        "rm -r -f ..",
        "/bin/rm --recursive $PWD",
        "rm -rf .git",
    ),
    *('rm -rf "$(pwd)"', "cd src && rm -rf ..", "true; sudo rm -rf .", "bash -c 'rm -rf .'", "echo $(rm -rf .)"),
    *(
        "cd missing; rm -rf *",
        "(cd src); rm -rf *",
        "find . -delete",
        "find -type f -exec rm {} +",
        "ls | xargs rm -rf",
    ),
    *("git reset --hard", "git -C . reset --hard HEAD~1", "git clean -fdx", "git checkout -- .", "git checkout ."),
    *(
        "git restore src",
        "git stash clear",
        "git checkout -f main",
        "echo a\nrm -rf .",
        "rm -rf \\\n .",
        "if true; then rm -rf .; fi",
    ),
]
HARMLESS = [
    *("D=build; rm -rf ./$D/*", 'T=$(mktemp -d); rm -rf "$T"/*', "for d in build dist; do rm -rf $d/*; done"),
    *("rm -rf build", "rm -rf build/*", "rm *.pyc", "echo sudo", "echo 'rm -rf .'", 'git commit -m "git reset --hard"'),
    *(
        "cd src && rm -rf *",
        "find . -name '*.pyc' -delete",
        "git reset --soft HEAD~1",
        "git checkout -b src",
        "git clean -n",
    ),
    *(
        "git checkout main",
        "git restore --staged .",
        "git stash",
        "cat <<EOF\nrm -rf .\nEOF",
        "ls # rm -rf .",
        "rm -rf a 2>/",
    ),
]


@pytest.mark.parametrize("command", WIPES + HARMLESS)
def test_wipes_are_told_from_ordinary_commands(tmp_path, command):
    for folder in ("src", "build", ".git"):
        (tmp_path / folder).mkdir()
    assert assess(command, tmp_path.resolve()).wipes == (command in WIPES)


@given(
    st.lists(
        st.sampled_from([*"'\"\\`$()<>|&;#*\n{}[ ", "rm ", "-rf ", "git ", "find ", "<<", "cd ", "sh -c ", "xargs "]),
        max_size=30,
    )
)
def test_any_command_can_be_assessed(tmp_path, pieces):
    assert all(folder.is_relative_to(tmp_path) for folder in assess("".join(pieces), tmp_path).removed)


def test_a_wipe_is_denied_unless_granted(world):
    (world.workspace / "work").touch()
    assert (world.turn(sh("rm -rf *")).steps[0].status, (world.workspace / "work").exists()) == ("denied", True)
    world.configure(allow=["wipe"])
    assert (world.turn(sh("rm -rf *")).approvals[0].by, (world.workspace / "work").exists()) == ("config", False)


@pytest.mark.parametrize("repository", [".", ".."])
def test_removing_uncommitted_work_needs_approval(world, repository):
    commit = f"git init -q {repository}; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    setup = f"mkdir a b c; touch a/f b/f c/f; {commit}; echo 1 > a/f; touch b/new; mkdir build; touch build/out"
    subprocess.run(setup, shell=True, cwd=world.workspace, check=True)
    steps = world.turn(*(sh(f"rm -rf {target}") for target in ("a", "a/f*", "b", "c", "build"))).steps
    assert [step.status for step in steps] == ["denied"] * 3 + ["success"] * 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", b"\xef\xbb\xbfa\r\nnew\r\nb\r\n"),
        (b"a\nb\r\nc\r\n", b"a\nnew\r\nb\r\n"),
        ("\ufeffa\r\nb\r\n".encode("utf-16-le"), "\ufeffa\r\nnew\r\nb\r\n".encode("utf-16-le")),
    ],
)
def test_a_write_keeps_the_files_endings_and_bom(world, before, after):
    (world.workspace / "a").write_bytes(before)
    run = world.turn(call("file_read", path="a"), call("file_write", path="a", content="a\nnew\nb\n"))
    assert (run.steps[0].output[:7], (world.workspace / "a").read_bytes()) == ("1\ta\n2\tb", after)


def test_an_edit_copes_with_mixed_endings(world):
    (world.workspace / "a").write_bytes(b"a\nb\r\nc\r\nd\ne\n")
    edits = [("a\nb\nc", "a\nb\nnew\nc"), ("e\n", "e\nf\n"), ("\nd", "\nD")]
    world.turn(*(call("file_edit", path="a", old_text=old, new_text=new) for old, new in edits))
    assert (world.workspace / "a").read_bytes() == b"a\nb\r\nnew\r\nc\r\nD\ne\nf\n"


def test_a_file_comes_in_whole_pages_and_is_replaced_only_as_it_was_seen(world):
    lines = [f"line {number} of a file that is longer than a page" for number in range(1, 501)]
    (world.workspace / "a").write_text("\n".join(lines))
    chat, write = world.assemble(), call("file_write", path="a", content="new")
    first = world.turn(write, call("file_read", path="a"), write, on=chat).steps
    offset = int(first[1].output.rpartition("=")[2].rstrip(".]"))
    second = world.turn(call("file_read", path="a", offset=offset), sh("echo >> a"), write, on=chat).steps
    pages = world.server.turns[-1].results[1].split("\n")[:-1] + world.server.turns[-1].results[3].split("\n")
    assert pages == [f"{number}\t{line}" for number, line in enumerate(lines, 1)]
    assert [step.error_class for step in (first[0], first[2], second[2])] == ["conflict"] * 3
    edit = call("file_edit", path="a", old_text="line 7 ", new_text="")
    reads = [call("file_read", path="a", offset=start) for start in (1, offset)]
    assert {step.status for step in world.turn(*reads, edit, write, write, on=chat).steps} == {"success"}
