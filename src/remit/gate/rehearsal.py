"""Dry runs: the gate's answers, with nothing recorded in the user's ledger."""

import contextlib
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from remit.authority.terms import profile_text
from remit.core.decisions import Decision, strictest, unjudged
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.effects.repository import find_project
from remit.effects.tools import survey_call
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Issue
from remit.gate.gate import Gate, own_paths
from remit.gate.membership import has_joined
from remit.gate.requests import Answer, Proposal
from remit.gate.turn import scene_of
from remit.policy.cedar import Question
from remit.policy.folders import load_folder


@contextlib.contextmanager
def stand_in_gate(home: Home) -> Iterator[Gate]:
    """Yield a real gate in a temporary folder, as it would be just after `remit protect`."""
    with tempfile.TemporaryDirectory(prefix="remit-") as folder:
        stand_in = Home(Path(folder))
        upkeep.set_up(stand_in)
        with contextlib.closing(Gate(stand_in)) as gate:
            Admin(gate, "dry-run").apply(Issue(profile_text("coding"), "coding"))
            gate.guarded = own_paths(home)
            yield gate


def rehearse(home: Home, proposal: Proposal) -> Answer:
    """Judge a call as the first of a new session."""
    is_real = upkeep.has_granted(home) or has_joined(home)
    with contextlib.closing(Gate(home)) if is_real else stand_in_gate(home) as gate:
        return gate.rehearse(replace(proposal, caller=replace(proposal.caller, session=secrets.token_hex(8))))


def ask_policies(home: Home, folder: Path, proposal: Proposal) -> Decision:
    """Ask one folder of policies alone, with no Grant."""
    try:
        policies = load_folder(folder)
        if not policies.policies:
            raise RemitError(f"no policies in {folder}" if folder.is_dir() else f"{folder} is not a folder")
        scene = scene_of(proposal.caller, find_project(str(Path(proposal.caller.cwd).resolve())), home, own_paths(home))
        effects = survey_call(proposal.call, proposal.contracts, scene).effects if policies.judges_effects else ()
        return strictest(policies.judge(Question(proposal.call, proposal.caller.agent, scene.project, effects)))
    except RemitError as error:
        return unjudged("cedar:error", error.problem, error.remedy)
