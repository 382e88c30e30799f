"""Writing agents, tools and policies, and signing them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from remit.agents.language.source import parse
from remit.agents.project import AgentProject
from remit.agents.scaffolding import scaffolds
from remit.automation.checking import source_problems
from remit.core.errors import RemitError
from remit.core.text import counted, some_of
from remit.gate import projects, upkeep
from remit.shell import runs, saving
from remit.shell.checking import ASSISTANT
from remit.shell.commands.base import Handler, first_word, needed, words_of
from remit.shell.lines import Line, hint, line, problem
from remit.shell.review import Review
from remit.shell.saving import Edit
from remit.tools.project import Project, checked_files

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

_SAVE = "ctrl+s"


def drafting(request: str, example: str) -> Handler:
    async def draft(work: "Workspace", rest: str) -> None:
        await assist(work, f"{request}: {needed(rest, example)}")

    return draft


async def assist(work: "Workspace", task: str) -> None:
    if any(ASSISTANT in each.agents for each in work.tasks.others):
        raise RemitError("The assistant is still at work", "Wait for it, or press Esc. Up brings your line back.")
    drafts, result = await runs.assist(work, task)
    if not (edits := [each for each in drafts.edits.values() if each.before != each.after]):
        return
    cautions = [f"It had read an outsider's text, from {result.outsider}."] * bool(result.outsider)
    cautions += ["It had read confidential data, and a later run may send these files to any model."] * (
        result.label != "public"
    )
    if drafts.rules.cedar.require_schema_verified and AgentProject(work.root).settings.schemapin.mode != "strict":
        cautions.append('The constraints require verified schemas. That is [schemapin] mode = "strict" in remit.toml.')
    lines = [each for text in cautions for each in (line((text, "yellow"), lead=("note ", "bold yellow")), Line())]
    title = f"Draft of {counted(len(edits), 'file')}, checked and not saved"
    work.drafted = Review(title, lines + saving.diff_of(edits), {_SAVE: "save and sign"}, "not now"), edits
    if work.window.prompt.text or result.status:
        work.say(line((f"{title}. /draft shows it.", "yellow")))
    else:
        await show_draft(work, "")


async def show_draft(work: "Workspace", _: str) -> None:
    if (drafted := work.drafted) is None:
        raise RemitError("No draft is waiting", "Ask for one with /spawn, /tool or /policy.")
    if not await work.window.review(drafted[0]):
        work.say(hint("Not saved. Say what to change, or see it again with /draft."))
    elif work.drafted is drafted:
        work.drafted = None
        _save(work, drafted[1])


async def init(work: "Workspace", rest: str) -> None:
    first, _ = first_word(rest)
    if rest and not first.startswith("-") and rest.lower().split(" -")[0].strip() not in scaffolds().profiles:
        await assist(work, f"Draft the agents, tools and policies of a project for this: {rest}")
    else:
        words = words_of(rest)
        if not await work.remit("init", "--no-interact", *["--profile"] * bool(words and words[0][:1] != "-"), *words):
            work.say(hint("Here, /run AGENT TASK runs one, and /spawn drafts another."))


async def trust(work: "Workspace", _: str) -> None:
    files = checked_files(str(work.root))
    if not (changed := projects.untrusted(upkeep.authority_or_empty(work.home), str(work.root), files)):
        work.say(line("Nothing has changed since it was trusted." if files else "There is nothing to trust here yet."))
        return
    # A Trust keeps digests only, so there is no earlier text to compare with.
    shown = [Edit(projects.from_project(name), files.get(name, ""), files.get(name)) for name in changed]
    title = f"{counted(len(changed), 'file')} that you have not signed"
    if await work.window.review(Review(title, saving.diff_of(shown), {_SAVE: "sign"}, instead="Run `remit trust`.")):
        saving.sign(work.home, work.root, files)
        work.say(line(("Signed ", "green"), ", ".join(each.path for each in shown)))
    else:
        work.say(hint("Nothing was signed."))


async def destroy(work: "Workspace", rest: str) -> None:
    name = needed(first_word(rest)[0], "/destroy AGENT")
    if work.remote:
        await work.remote.destroy(work, name)
        return
    definition = AgentProject(work.root).definition(name)
    if definition.source.agents[1:]:
        raise RemitError(f"{definition.file} has other agents too", "Take this one out in an editor, then /trust.")
    paths = [definition.file, *[f"agents/{definition.name}.md"] * bool(definition.notes)]
    if await _remove(work, paths):
        work.tasks.cancel(definition.name)
        work.say(hint("Its receipts, its memory and any policy that names it stay."))


async def tools(work: "Workspace", rest: str) -> None:
    verb, *more = words_of(rest) or ["list"]
    if verb == "remove":
        [tool, *_] = Project(work.root).named(needed("".join(more[:1]), "/tools remove NAME"))
        await _remove(work, [str(tool.path.relative_to(work.root))])
    else:
        await work.remit("tools", "init" if verb == "add" else verb, *more)


async def toggle_dsl(work: "Workspace", rest: str) -> None:
    if rest:
        await check_source(work, rest)
        return
    work.is_dsl = not work.is_dsl
    work.say(
        hint(
            "What you type is now checked as .symbi source. It is never executed."
            if work.is_dsl
            else "Back to talking."
        )
    )


async def check_source(work: "Workspace", text: str) -> None:
    source = parse(text, "the line")
    for each in (problems := source_problems(source)):
        work.say(*problem(each))
    declared = ", ".join(f"{each.kind} {each.text}".strip() for each in source.tree.children) or "nothing"
    work.say(line(("It parses. ", "yellow" if problems else "green"), f"It declares {declared}."))


async def _remove(work: "Workspace", paths: Sequence[str]) -> bool:
    edits = [Edit(each, saving.text_at(work.root, each), None) for each in paths]
    if not await work.window.review(
        Review(f"Delete {counted(len(edits), 'file')}?", saving.diff_of(edits), {"y": "delete"})
    ):
        work.say(hint("Nothing was changed."))
        return False
    _save(work, edits)
    return True


def _save(work: "Workspace", edits: Sequence[Edit]) -> None:
    others = saving.save(work.home, work.root, edits)
    done = "Deleted" if edits[0].after is None else "Saved" if others else "Saved and signed"
    work.say(line(", ".join(each.path for each in edits), lead=(f"{done} ", "green")))
    if others:
        listed = some_of(others)
        work.say(line((f"Nothing was signed, since that would also sign {listed}. /trust shows it all.", "yellow")))
        return
    work.look_at_project()
    new = [name for name, each in work.overview.agents.items() if any(each.file == edit.path for edit in edits)]
    work.say(*(hint(f"Try it: /run {name} TASK") for name in new[:1]))
