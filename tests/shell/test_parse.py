"""Scripts as their simple commands."""

import pytest

from blueclaw.shell.parse import parse, possible_commands
from blueclaw.shell.words import inner_script, without_launchers


def outline(script):
    return " ".join(f"{'·'.join(one.words)} {one.operator}" for one in parse(script).commands)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a b  c", "a·b·c ;"),
        ("a && b || c | d & e; f\ng", "a && b || c | d & e ; f ; g ;"),
        ("""a 'b c'"d \\" $e" f\\ g""", 'a·b cd " $e·f g ;'),
        ("a \\\n b\\\nc # d; e", "a·bc ;"),
        ("a\n\\b c", "a ; b·c ;"),
        ("a > f b 2>&1 |& c", "a·b | c ;"),
        ("(a; b) | c", "a ; b | c ;"),
        ("a | b $(c && d)", "a | c && d ; b·$(c && d) ;"),
        ("a `b` `c`", "b ; c ; a·`b` `c` ;"),
        ("if a; then b; elif ! c; then d; else e; fi", "a ; b ; c ; d ; e ;"),
        ("for x in 1 '2 3'; do a $x; done", "for·x·in·1·2 3 ; a·$x ;"),
        ("case $x in y) a;; esac; f() { b; }", "a ; b ;"),
        ("[[ -f x && $(a) ]] && b", "a ; test && b ;"),
        ("a <<'END-DOC' && b\nc $(d) `e`\nEND-DOC\nf", "a && b ; f ;"),
        ("a <<E\nb $(c)\nE", "a ; c ;"),
        ("a <<< 'b; c'; d", "a ; d ;"),
        ('a -m "$(cat <<\'E\'\nIt\'s "x"; rm y\nE\n)" && b', None),
    ],
)
def test_commands_and_what_joins_them(script, expected):
    assert parse(script).is_exact
    if expected:
        assert outline(script) == expected
    else:
        assert [one.words[0] for one in parse(script).commands] == ["cat", "a", "b"]


def test_where_output_and_input_go():
    first, second, third = parse("a >> log 2> errors; b 2>&1 < in; c > out <<E\ntext\nE").commands
    assert (first.writes, second.writes, third.writes, third.stdin) == (["log"], [], ["out"], "text\n")


@pytest.mark.parametrize("script", ["cat <<A; rm x\n1\nA", "a | " * 4000 + "rm x", "echo ) ; rm x"])
def test_what_the_grammar_cannot_read_is_still_searched(script):
    assert not parse(script).is_exact
    assert ["rm", "x"] in [one.words for one in possible_commands(script)]


def test_a_long_chain_needs_no_deep_recursion():
    assert len(parse("a && " * 5000 + "b").commands) == 5001


@pytest.mark.parametrize("script", ["A=1 sudo timeout 5 bash -o pipefail -lc 'x y'", "sh <<< 'x y'", "eval x y"])
def test_a_script_within_a_script(script):
    (command,) = parse(script).commands
    assert inner_script(without_launchers(command.words), command) == "x y"
