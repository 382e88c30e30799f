"""Dry runs: the gate's answer to a call, with nothing recorded."""

import contextlib
import tempfile
from pathlib import Path

from remit.authority.terms import profile_text
from remit.core.decisions import Decision, strictest, unjudged
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.effects.tools import survey_call
from remit.gate import upkeep
from remit.gate.admin import Admin, Issue
from remit.gate.gate import Gate, new_session, own_paths, scene_of
from remit.gate.requests import Answer, Proposal
from remit.policy.cedar import Question
from remit.policy.folders import load_folder


def rehearse(home: Home, proposal: Proposal) -> Answer:
    """Where remit is not set up yet, answer as it would just after `remit protect`."""
    if home.is_set_up:
        with contextlib.closing(Gate(home)) as gate:
            return gate.rehearse(proposal)
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Home(Path(folder))
        upkeep.set_up(stand_in)
        with contextlib.closing(Gate(stand_in)) as gate:
            Admin(gate, "dry-run").apply(Issue(profile_text("coding"), "coding"))
            gate.guarded = own_paths(home)
            return gate.rehearse(proposal)


def ask_policies(home: Home, folder: Path, proposal: Proposal) -> Decision:
    """Ask one folder of policies alone, with no Grant."""
    try:
        policies = load_folder(folder)
        if not policies.policies:
            raise RemitError(f"no policies in {folder}" if folder.is_dir() else f"{folder} is not a folder")
        scene = scene_of(proposal.caller, new_session(proposal.caller.cwd), own_paths(home))
        effects = survey_call(proposal.call, proposal.contracts, scene).effects if policies.judges_effects else ()
        return strictest(policies.judge(Question(proposal.call, proposal.caller.agent, scene.project, effects)))
    except RemitError as error:
        return unjudged("cedar:error", error.problem, error.remedy)
