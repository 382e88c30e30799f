from types import SimpleNamespace

import pytest

from remit.agents.settings import Settings
from remit.agents.unattended import Peer
from remit.automation.messaging import Signed, receive
from remit.core.errors import ForgedError
from remit.core.signing import Domain, Signer


def test_a_peers_message_from_a_newer_remit_is_refused_as_that(instance):
    peer, text = Signer(bytes(32)), '{"format":"remit-peer-message/2"}'
    roster = SimpleNamespace(settings=Settings(peers={"far": Peer(peer.public_key)}))
    with pytest.raises(ForgedError, match="newer remit"):
        receive(instance, roster, Signed(peer.public_key, peer.sign(Domain.MESSAGE, text.encode()), text))
