import asyncio
import socket
import ssl
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from remit.automation import mail
from remit.automation.mail import MailServer, send_mail
from remit.automation.sending import NotNowError
from remit.core import times
from remit.core.errors import CutShortError, RemitError
from tests.support.smtp_server import HANG_UP, SmtpServer

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")

TO = ("ops@example.com", "audit@example.com")
LOGIN = ("remit", "correct-horse-1")


def send(
    smtp, *login, host="localhost", sender="remit@example.com", to=TO, subject="Report", text="Fine.", name="job-1"
):
    asyncio.run(send_mail(MailServer(host, smtp.port, *login), sender, to, subject, text, name))


@pytest.fixture
def smtp(monkeypatch):
    # Loading the system's authorities takes longer than sending.
    monkeypatch.setattr(ssl, "create_default_context", lambda: None)
    with SmtpServer() as server:
        yield server


@pytest.fixture
def remote(monkeypatch):
    """The server on loopback is treated as another machine."""
    monkeypatch.setattr(mail, "is_loopback", lambda _: False)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    span = (times.now() - timedelta(days=1), times.now() + timedelta(days=1))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *span)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "mail.pem").write_bytes(pem + private)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "mail.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "mail.pem")
    return context


def test_a_mail_arrives_as_written(smtp):
    text = "Grüße\n.\n..dots\n" + "long " * 400 + "end\n"
    send(smtp, to=TO + TO, subject="Größe", text=text)
    [message] = smtp.messages
    assert (message.sender, message.recipients) == ("remit@example.com", list(TO))
    assert (message["Subject"], message["Message-ID"], message.get_content()) == ("Größe", "<job-1@example.com>", text)


@settings(max_examples=40)
@given(st.text(st.characters()), st.text(st.characters()))
@example("Hi\r\nBcc: other@example.net", "\r\n.\r\nMAIL FROM:<a@example.net>\n.\n\r.\r")
@example("=?utf-8?q?a=0D=0ABcc:_other@example.net?=", "\ud800")
def test_no_subject_or_text_adds_a_header_or_a_mail(smtp, subject, text):
    smtp.messages.clear()
    send(smtp, subject=subject, text=text)
    [message] = smtp.messages
    assert message.recipients == list(TO)
    assert message.keys()[:6] == ["From", "To", "Subject", "Date", "Message-ID", "Auto-Submitted"]
    assert len(message.keys()) == 9


@pytest.mark.parametrize(
    "change",
    [
        {"to": ["a@example.com\r\nRCPT TO:<b@example.net>"]},
        {"to": ["a@example.com, b@example.net"]},
        {"to": []},
        {"to": [f"a{each}@example.com" for each in range(101)]},
        {"sender": "a@example.com\n"},
        {"name": "1>\r\nBcc: b@example.net"},
        {"host": ""},
    ],
)
def test_what_is_not_in_form_is_refused(smtp, change):
    with pytest.raises(RemitError) as caught:
        send(smtp, **change)
    assert (caught.type, smtp.messages) == (RemitError, [])


@pytest.mark.parametrize(
    ("fault", "error", "taken"), [(451, NotNowError, 0), (554, RemitError, 0), (HANG_UP, CutShortError, 1)]
)
def test_an_error_says_whether_the_mail_may_have_gone(smtp, fault, error, taken):
    smtp.faults.append(fault)
    with pytest.raises(RemitError) as caught:
        send(smtp)
    assert (caught.type, len(smtp.messages)) == (error, taken)


@pytest.mark.parametrize(("status", "error"), [(450, NotNowError), (550, RemitError)])
def test_nobody_gets_it_if_one_recipient_is_refused(smtp, status, error):
    smtp.refused[TO[1]] = status
    with pytest.raises(RemitError, match=TO[1]) as caught:
        send(smtp)
    assert (caught.type, smtp.messages) == (error, [])


def test_a_server_that_is_down_can_be_tried_again(smtp):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(NotNowError):
            asyncio.run(send_mail(MailServer(*unheard.getsockname()), TO[0], TO, "", "", "1"))


@pytest.mark.parametrize("is_implicit", [False, True])
def test_another_machine_is_reached_only_by_verified_tls(remote, tls, monkeypatch, is_implicit):
    with SmtpServer(LOGIN, tls, is_implicit) as server:
        monkeypatch.setattr(mail, "IMPLICIT_TLS_PORT", server.port * is_implicit)
        send(server, *LOGIN)
        with pytest.raises(RemitError, match="certificate is not trusted"):
            send(server, *LOGIN, host="127.0.0.1")
        with pytest.raises(RemitError, match="user name and password with 535") as caught:
            send(server, "remit", "wrong-horse-2")
        assert "horse" not in str(caught.value) + repr(MailServer("localhost", 25, *LOGIN))
        assert [each.is_tls for each in server.messages] == [True]


def test_another_machine_without_tls_gets_nothing(remote, smtp):
    with pytest.raises(RemitError, match="STARTTLS"):
        send(smtp, *LOGIN)
    assert smtp.messages == []
