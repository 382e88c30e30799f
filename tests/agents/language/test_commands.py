import stat

AGENT = 'policy p { audit: all }\nagent a { with timeout = 1m { go(); } }\nagent b {}\nmetadata { note = "\x1b[2J" }'
UNTIDY, TIDY = "metadata{a:1}\n", "metadata {\n    a: 1,\n}\n"


def test_dsl_shows_blocks_the_tree_and_warnings(user):
    result = user.remit("dsl", "-c", AGENT)
    for expected in ("agent a (line 2)", "timeout: 60", "Syntax tree", "parsed and not executed", "\\x1b[2J"):
        assert expected in result.stdout
    assert result.stderr.count("warning: <content>:1:12") == 1
    report = user.json("dsl", "-c", AGENT)
    assert (report["agents"][0]["timeout"], report["warnings"][0]["line"], report["tree"][1]["kind"]) == (
        60,
        1,
        "policy",
    )


def test_dsl_fails_on_a_syntax_error(user):
    (user.project / "a.symbi").write_text("agent a {\n  oops\n}")
    assert "a.symbi:2:3: expected" in user.remit("dsl", "-f", "a.symbi", status=1).stderr
    assert user.json("dsl", "-f", "a.symbi", status=1)["error"]["column"] == 3
    user.remit("dsl", status=2)


def test_dsl_prints_the_deepest_file(user):
    text = f"metadata {{ a = {'{k:' * 99}1{'}' * 99} }} type A = {'B<' * 99}C{'>' * 99}"
    user.remit("dsl", "-c", text)
    user.json("dsl", "-c", text)


def test_fmt_rewrites_what_it_can_and_keeps_modes_and_links(user):
    real, link, broken = (user.project / name for name in ("real", "link", "broken"))
    real.write_bytes(b"\xef\xbb\xbfmetadata{a:1}\r\n")
    real.chmod(0o664)
    link.symlink_to(real)
    broken.write_text("agent  {")
    assert "Would format link" in user.remit("fmt", "--check", "link", status=2).stdout
    result = user.remit("fmt", "broken", "absent", "link", status=1)
    for expected in ("broken:1:8", "agent  {\n       ^", "absent: No such file"):
        assert expected in result.stderr
    assert real.read_bytes() == b"\xef\xbb\xbf" + TIDY.replace("\n", "\r\n").encode()
    assert (stat.S_IMODE(real.stat().st_mode), link.is_symlink(), broken.read_text()) == (0o664, True, "agent  {")
    assert user.json("fmt", "--check", "link") == [{"path": "link", "changed": False, "error": None}]


def test_fmt_as_a_filter(user):
    assert user.remit("fmt", "--stdin", stdin=UNTIDY).stdout == TIDY
    assert not user.remit("fmt", "--stdin", stdin="agent {", status=1).stdout
    user.remit("fmt", "--stdin", "--check", stdin=UNTIDY, status=2)
    user.remit("fmt", status=2)
