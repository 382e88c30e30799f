"""Sends one mail, to all of its recipients or to none. Its errors say whether it may have gone."""

import asyncio
import contextlib
import email.policy
import email.utils
import re
import smtplib
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.message import EmailMessage

from remit.automation.destinations import is_address
from remit.automation.sending import NotNowError
from remit.core import limits, times
from remit.core.addresses import is_loopback
from remit.core.errors import CutShortError, RemitError

IMPLICIT_TLS_PORT = 465

_ID = re.compile(r"[\w.:+=-]{1,200}(?:@[\w.-]{1,200})?", re.ASCII)
# Every server takes seven bits.
_POLICY = email.policy.SMTP.clone(cte_type="7bit")


@dataclass(frozen=True, slots=True)
class MailServer:
    host: str
    port: int
    username: str = ""
    password: str = field(default="", repr=False)


async def send_mail(
    server: MailServer, sender: str, to: Sequence[str], subject: str, text: str, message_id: str
) -> None:
    """Addresses are bare, with no display name. `message_id` gets the sender's domain if it has none."""
    if not server.host or not 0 < server.port < 65536:
        raise RemitError("The mail server needs a host, and a port from 1 to 65535")
    if not (server.username + server.password).isascii():
        raise RemitError("The mail server's user name and password must be ASCII", "Use an app password.")
    recipients = list(dict.fromkeys(to))
    message = _compose(sender, recipients, subject, text, message_id)
    await asyncio.to_thread(_deliver, server, sender, recipients, message)


def _check_addresses(sender: str, to: Sequence[str]) -> None:
    if not 0 < len(to) <= limits.MAIL_RECIPIENTS:
        raise RemitError(f"A mail needs from 1 to {limits.MAIL_RECIPIENTS} recipients")
    for address in (sender, *to):
        if not is_address(address):
            raise RemitError(f"{address[:80]!r} is not a mail address", "Write it like ops@example.com, in ASCII.")


def _compose(sender: str, to: Sequence[str], subject: str, text: str, message_id: str) -> bytes:
    _check_addresses(sender, to)
    if not _ID.fullmatch(identity := message_id.removeprefix("<").removesuffix(">")):
        raise RemitError("A mail's id may hold only letters, digits and `. : + = _ -`, with at most one `@`")
    message = EmailMessage(_POLICY)
    message["From"], message["To"] = sender, ", ".join(to)
    # The library decodes encoded words in what it is given, and one can hold a line break.
    line = "".join(char if char.isprintable() else " " for char in subject[: limits.MAIL_SUBJECT_CHARS])
    message["Subject"] = " ".join(line.replace("=?", "= ?").split())
    message["Date"] = email.utils.format_datetime(times.now())
    message["Message-ID"] = f"<{identity}>" if "@" in identity else f"<{identity}@{sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text.encode(errors="replace").decode(), cte="quoted-printable")
    return message.as_bytes()


def _deliver(server: MailServer, sender: str, to: Sequence[str], message: bytes) -> None:
    with contextlib.ExitStack() as stack:
        try:
            smtp = _connect(server, stack)
            _expect(smtp.mail(sender), "the sender")
            # `sendmail` would go on if only some were refused.
            for recipient in to:
                _expect(smtp.rcpt(recipient), f"the recipient {recipient}")
            _expect(smtp.docmd("DATA"), "the message", good=(354,))
        except smtplib.SMTPAuthenticationError as error:
            raise _refusal(error.smtp_code, "the user name and password") from None
        except smtplib.SMTPResponseException as error:
            raise _refusal(error.smtp_code, "the connection") from None
        except ssl.SSLCertVerificationError as error:
            remedy = "Check the host's name, or name your own certificate authority in SSL_CERT_FILE."
            raise RemitError(f"The mail server's certificate is not trusted: {error.verify_message}", remedy) from None
        except UnicodeError:
            raise RemitError("The mail server's host is not a valid name") from None
        except OSError as error:
            if type(error) in (smtplib.SMTPException, smtplib.SMTPNotSupportedError):
                remedy = "Leave out the user name, or use a port that offers PLAIN or LOGIN."
                raise RemitError("The mail server offers no way to sign in that remit knows", remedy) from None
            raise NotNowError(f"The mail server cannot be reached ({type(error).__name__})") from None
        _hand_over(smtp, message)
        with contextlib.suppress(OSError):
            smtp.quit()


def _connect(server: MailServer, stack: contextlib.ExitStack) -> smtplib.SMTP:
    # Left alone, smtplib asks DNS for this machine's name, which can take many seconds.
    name, context = socket.gethostname(), ssl.create_default_context()
    smtp = (
        smtplib.SMTP_SSL(server.host, server.port, name, timeout=limits.MAIL_SECONDS, context=context)
        if server.port == IMPLICIT_TLS_PORT
        else smtplib.SMTP(server.host, server.port, name, timeout=limits.MAIL_SECONDS)
    )
    stack.callback(smtp.close)
    smtp.ehlo_or_helo_if_needed()
    if server.port != IMPLICIT_TLS_PORT:
        is_local = is_loopback(server.host)
        if not is_local and not smtp.has_extn("starttls"):
            raise RemitError("The mail server does not offer STARTTLS", "Use its port 587 or 465.")
        # A relay on this machine seldom has a certificate for `localhost`, but may want TLS before a password.
        if not is_local or (server.username and smtp.has_extn("starttls")):
            smtp.starttls(context=context)
            smtp.ehlo_or_helo_if_needed()
    if server.username:
        smtp.login(server.username, server.password)
    return smtp


def _hand_over(smtp: smtplib.SMTP, message: bytes) -> None:
    try:
        smtp.send(re.sub(rb"(?m)^\.", b"..", message.removesuffix(b"\r\n")) + b"\r\n.\r\n")
        answer = smtp.getreply()
    except OSError as error:
        raise CutShortError(f"The mail server did not say whether it took the mail ({type(error).__name__})") from None
    if answer[0] // 100 not in (2, 4, 5):
        raise CutShortError("The mail server did not say whether it took the mail")
    _expect(answer, "the message", good=range(200, 300))


def _expect(answer: tuple[int, bytes], what: str, good: Sequence[int] = (250, 251)) -> None:
    if answer[0] not in good:
        raise _refusal(answer[0], what)


def _refusal(code: int, what: str) -> RemitError:
    """The server's own words are left out, since they can quote a password."""
    if code // 100 == 4:
        return NotNowError(f"The mail server put off {what} with {code}")
    return RemitError(f"The mail server refused {what} with {code}", "Nothing was sent. Its log says why.")
