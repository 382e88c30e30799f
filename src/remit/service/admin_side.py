"""The admin socket, through which authority is changed."""

import logging
import os

import msgspec

from remit.core.errors import RemitError
from remit.gate.admin import Admin
from remit.gate.gate import Gate
from remit.service.framing import Connection
from remit.service.messages import Ask, Reply, Request

log = logging.getLogger(__name__)


class AdminSide:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._admin = Admin(gate, channel="admin-socket")

    def handle(self, connection: Connection, words: list[str], body: bytes) -> None:
        reply = Reply(os.getpid())
        try:
            request: Request = msgspec.json.decode(body if words == ["admin"] else b"", type=Request)
            match request:
                case Ask():
                    reply.policy_problems = self._gate.policies.problems()
                case _:
                    reply.records = self._admin.apply(request)
                    log.info("authority changed: %s", ", ".join(record.id for record in reply.records) or "nothing")
        except RemitError as error:
            reply.problem, reply.remedy = error.problem, error.remedy
        except (msgspec.DecodeError, OSError) as error:
            reply.problem = f"The service could not do that: {error}"
        connection.reply(msgspec.json.encode(reply))
