"""Scans as SARIF 2.1.0."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import remit
from remit.skills.scanner.findings import Finding, Level, Scan

_LEVELS = {Level.QUARANTINE: "error", Level.REVIEW: "warning"}


def sarif(scans: Sequence[Scan]) -> dict[str, Any]:
    used = {finding.rule: finding.category for scan in scans for finding in scan.findings}
    rules = [{"id": rule, "properties": {"tags": ["security", category]}} for rule, category in sorted(used.items())]
    run = {
        "tool": {"driver": {"name": "remit", "version": remit.__version__, "rules": rules}},
        "results": [_result(scan, finding) for scan in scans for finding in scan.findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(scan: Scan, finding: Finding) -> dict[str, Any]:
    path = scan.path if os.path.isfile(scan.path) else os.path.normpath(os.path.join(scan.path, finding.file))
    uri = "file://" * os.path.isabs(path) + quote(os.fsencode(path))
    return {
        "ruleId": finding.rule,
        "level": _LEVELS.get(finding.level, "note"),
        # A viewer would read brackets as a link.
        "message": {"text": finding.reason.replace("[", r"\[").replace("]", r"\]") + "."},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line}}}],
        "partialFingerprints": {"remit/v1": finding.id},
        "suppressions": [{"kind": "external", "status": "accepted"}] * finding.accepted,
    }
