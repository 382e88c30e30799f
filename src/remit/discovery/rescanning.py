"""Looks again, with nobody there to read the result."""

import os

from msgspec.structs import replace

from remit.core.home import Home
from remit.discovery import inventory
from remit.discovery.assets import Search
from remit.gate import upkeep
from remit.ledger.receipts import Receipt


def rescan(home: Home) -> None:
    """Look where the last run looked, except in a cluster, and give each new finding a receipt."""
    earlier = inventory.load(home)
    search = Search(replace(earlier.scope, kubernetes=False), {**os.environ, **earlier.variables})
    known = {finding.id for asset in earlier.assets for finding in asset.findings}
    receipts = [
        Receipt(kind="notice", event="finding", subject=each.id, rule=each.rule, reason=f"{asset.name}: {each.reason}")
        for asset in inventory.take(home, search, scans=True).assets
        for each in asset.findings
        if each.id not in known and not each.accepted
    ]
    if receipts:
        with upkeep.open_ledger(home) as ledger:
            ledger.append(receipts)
