"""What the scripted model drafts."""

from tests.support.model_server import call, calls

AGENT = """metadata { description = "Greets people." }

agent greeter {
    capabilities = ["greet"]
}
"""
TOOL = """[tool]
name = "greet"
version = "0.1.0"
description = "Greet someone."
binary = "echo"
human_approval = true

[args.name]
position = 1
type = "string"
required = true

[command]
template = "echo Hello {name}"

[output]
format = "text"
"""
POLICY = """permit (
    principal == Agent::"symbi:greeter",
    action in [Action::"respond", Action::"tool_call::greet"],
    resource
);
"""
FILES = {"agents/greeter.symbi": AGENT, "tools/greet.clad.toml": TOOL, "policies/greeter.cedar": POLICY}


def draft(path, content):
    return call("draft", path=path, content=content)


def play_the_story(model):
    """The first draft of the agent does not parse."""
    broken = draft("agents/greeter.symbi", "agent greeter { capabilities = [ }")
    model.plays(
        broken, calls(*(draft(*each) for each in FILES.items())), "It asks before it greets.", agent="remit_shell"
    )
    model.plays(
        call("greet", name="world"), lambda heard: f"Done: {'Hello world' in heard.results[0]}", agent="greeter"
    )
