"""A real SMTP server on loopback, from aiosmtpd, whose answers can be scripted."""

import asyncio
import email
import email.policy
import threading

from aiosmtpd.smtp import SMTP, AuthResult

HANG_UP = "hang up"


class SmtpServer:
    """`messages` are those it took, each with `.sender`, `.recipients` and `.is_tls` beside its headers.

    Each of `faults` answers one message: a status, or HANG_UP to take it and say nothing. `refused` has a status
    for some addresses. With `tls`, a server's SSLContext, it demands STARTTLS, or begins with TLS if `is_implicit`.
    """

    def __init__(self, login=None, tls=None, is_implicit=False):
        self.messages, self.faults, self.refused = [], [], {}
        self._login, self._loop = login, asyncio.new_event_loop()
        starttls = None if is_implicit else tls

        def protocol():
            return SMTP(
                self,
                hostname="localhost",
                tls_context=starttls,
                require_starttls=bool(starttls),
                authenticator=self._authenticate,
                auth_require_tls=bool(starttls),
                loop=self._loop,
            )

        listening = self._loop.create_server(protocol, "127.0.0.1", 0, ssl=tls if is_implicit else None)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login.decode(), given.password.decode()) == self._login, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if self._login and not session.authenticated:
            return "530 Sign in first"
        if address in self.refused:
            return f"{self.refused[address]} Not this one"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            return f"{fault} Scripted"
        message = email.message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=email.policy.default)
        message.sender, message.recipients = envelope.mail_from, envelope.rcpt_tos
        message.is_tls = server.transport.get_extra_info("ssl_object") is not None
        self.messages.append(message)
        if fault == HANG_UP:
            server.transport.abort()
        return "250 OK"
