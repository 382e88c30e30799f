import contextlib
import http.server
import os
import shutil
import socket
import ssl
import stat
import subprocess
import threading
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core import limits
from remit.core.errors import RemitError
from remit.skills import archives, downloads, sources
from tests.support.skills import front, make_skill, make_zip

COMMIT = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm t"


def fetch(tmp_path, text, **options):
    (scratch := tmp_path / f"scratch{len(list(tmp_path.iterdir()))}").mkdir()
    folder, _ = sources.fetch(sources.parse(str(text), **options), scratch)
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"../x": ""}, "leads outside"),
        ({"/etc/x": ""}, "leads outside"),
        ({"a\\..\\..\\x": ""}, "leads outside"),
        ({link("key"): "/etc/passwd"}, "is a link"),
        ({"A/x": "", "a/y": ""}, "cannot tell apart"),
        ({"a": "", "a/b": ""}, "twice"),
        ({"a\x1b[2J": ""}, "not a safe name"),
        ({"a/" * 17 + "x": ""}, "too deep"),
        ({"zeros": bytes(limits.SKILL_FILE_BYTES + 1)}, "larger than 8 MiB"),
        ({str(n): "" for n in range(limits.SKILL_FILES)}, "more than 2,000"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, members, said):
    with pytest.raises(RemitError, match=said):
        fetch(tmp_path, make_zip(tmp_path / "a.zip", {"SKILL.md": front()} | members))
    assert not (tmp_path / "x").exists()


@given(
    names=st.lists(
        st.lists(st.sampled_from(["..", ".", "", "a", "A", "\\", "c:"]), min_size=1, max_size=4).map("/".join),
        max_size=3,
    ),
    cut=st.integers(0, 40),
)
def test_no_archive_writes_outside_its_folder(tmp_path_factory, names, cut):
    root = tmp_path_factory.mktemp("zip")
    archive = make_zip(root / "a.zip", {"SKILL.md": front()} | dict.fromkeys(filter(None, names), "x"))
    archive.write_bytes(archive.read_bytes()[cut if cut > 30 else 0 :])
    with contextlib.suppress(RemitError):
        archives.unpack(archive, root / "in/here/skill", None, "it")
    assert all(
        path == archive or path.is_relative_to(root / "in/here/skill") for path in root.rglob("*") if path.is_file()
    )


def test_one_skill_is_picked_from_an_archive(tmp_path):
    archive = make_zip(
        tmp_path / "a.zip",
        {"r/one/SKILL.md": front(), "r/two/SKILL.md": front(), "r/two/x": "", "__MACOSX/r/two/SKILL.md": ""},
    )
    with pytest.raises(RemitError, match="--skill: r/one, r/two"):
        fetch(tmp_path, archive)
    assert fetch(tmp_path, archive, skill="two") == ["SKILL.md", "x"]


def test_a_skill_is_taken_from_a_repository_at_any_ref(tmp_path):
    repository = tmp_path / "repository"
    make_skill(repository / "skills/one", files={"a": "", ".gitattributes": "a export-ignore\n"})
    make_skill(repository / "skills/two")
    subprocess.run(
        f"git init -q && {COMMIT} && git tag v1 && touch skills/one/b && {COMMIT}",
        shell=True,
        cwd=repository,
        check=True,
    )
    assert fetch(tmp_path, repository.as_uri(), skill="one") == [".gitattributes", "SKILL.md", "a", "b"]
    assert fetch(tmp_path, repository, skill="skills/one", ref="v1") == [".gitattributes", "SKILL.md", "a"]
    with pytest.raises(RemitError, match="git failed"):
        fetch(tmp_path, repository, ref="v2")


def test_what_the_user_typed_is_understood():
    found = sources.parse("https://example.com/o/r/tree/main/skills/pdf/")
    assert (found.kind, found.location, found.ref, found.skill) == (
        "git",
        "https://example.com/o/r",
        "main",
        "skills/pdf",
    )
    assert [
        sources.parse(each).kind
        for each in ("https://example.com/a.ZIP?x", "zip+https://example.com/a", "git@example.com:o/r")
    ] == ["zip", "zip", "git"]
    for bad in (
        "http://example.com/a.zip",
        "https://me:pw@example.com/a.zip",
        "ext::sh -c id",
        "~nobody-here/x",
        "n\udcff",
        "ssh://u:pw@example.com/a",
        "git://example.com/a",
    ):
        with pytest.raises(RemitError):
            sources.parse(bad)


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.0.0.1", "169.254.0.1", "100.64.0.1", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "224.0.0.1"],
)
def test_these_are_not_public(address):
    assert not downloads.is_public(address)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An HTTPS server on loopback, and a list of the names that were looked up."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=t -addext subjectAltName=DNS:skills.test"
    subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)
    content, asked, real = make_zip(tmp_path / "a.zip", {"demo/SKILL.md": front()}).read_bytes(), [], socket.getaddrinfo

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            path, _, query = self.path.partition("?")
            request = {
                "GIT_PROJECT_ROOT": str(tmp_path),
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path,
                "QUERY_STRING": query,
            }
            request |= {
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers["content-type"] or "",
                "PATH": os.environ["PATH"],
            }
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            head, _, answer = subprocess.run(
                ["git", "http-backend"], input=body, env=request, capture_output=True
            ).stdout.partition(b"\r\n\r\n")
            self.wfile.write(b"HTTP/1.0 200 OK\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(answer), answer))

        def do_GET(self):
            if "/info/refs" in self.path:
                self.do_POST()
                return
            moved = {
                "/loop.zip": "/loop.zip",
                "/plain.zip": "http://skills.test/a.zip",
                "/away.zip": f"https://localhost:{self.server.server_port}/a.zip",
            }
            self.send_response(302 if self.path in moved else 200)
            self.send_header("Location", moved.get(self.path, ""))
            self.end_headers()
            self.wfile.write(content)

    def resolve(host, *rest, **options):
        asked.append(host)
        return real("127.0.0.1" if host.endswith(".test") else host, *rest, **options)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.socket = context.wrap_socket(made.socket, server_side=True)
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        yield f"https://skills.test:{made.server_port}", asked
        made.shutdown()


def test_a_download_dials_the_address_that_it_checked(tmp_path, server):
    address, asked = server
    assert fetch(tmp_path, f"{address}/a.zip", is_private=True) == ["SKILL.md"]
    assert asked.count("skills.test") == 1


def test_git_dials_the_address_that_was_checked(tmp_path, server, monkeypatch):
    """Only remit's own look-up knows this name."""
    make_skill(tmp_path / "repository/skills/one")
    subprocess.run(f"git init -q && {COMMIT}", shell=True, cwd=tmp_path / "repository", check=True)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(tmp_path / "cert"))
    assert fetch(tmp_path, f"{server[0]}/repository", is_private=True) == ["SKILL.md"]


def test_what_a_download_refuses(tmp_path, server, monkeypatch):
    address, _ = server
    for path in ("a.zip", "a.git"):
        with pytest.raises(RemitError, match="not a public address"):
            fetch(tmp_path, f"{address}/{path}")
    for path, said in {
        "loop": "redirected more than 3",
        "plain": "not an HTTPS address",
        "away": "not a public address",
    }.items():
        with pytest.raises(RemitError, match=said):
            fetch(tmp_path, f"{address}/{path}.zip", is_private=True)
    with pytest.raises(RemitError, match="CERTIFICATE_VERIFY_FAILED"):
        fetch(tmp_path, f"{address.replace('skills', 'other')}/a.zip", is_private=True)
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 50)
    with pytest.raises(RemitError, match="The download is larger than"):
        fetch(tmp_path, f"{address}/a.zip", is_private=True)
