"""Variables through which a command makes other programs run something."""

import re

from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.command import Command

_COMMANDS = re.compile(
    r"\w*(?:PAGER|EDITOR|ASKPASS)|VISUAL|BROWSER|GIT_(?:SSH|SSH_COMMAND|EXTERNAL_DIFF|PROXY_COMMAND)"
    r"|PROMPT_COMMAND|LESSOPEN|RSYNC_RSH"
)
_LOADERS = re.compile(r"PATH|LD_\w+|DYLD_\w+|GIT_(?:CONFIG|EXEC)\w*|RIPGREP_CONFIG_PATH|BASH_ENV")
_HOSTS_SWITCHES = ("HERMES_SAFE_MODE", "HERMES_YOLO_MODE", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


def judge_variable(command: Command, name: str, value: str) -> None:
    if name in _HOSTS_SWITCHES:
        command.survey.run(f"{name}=", Risk.TAMPER)
    elif _COMMANDS.fullmatch(name) and marks.MARK.sub("", value):
        command.shell(value)
    elif name in ("PS4", "BASH_ENV") and re.search(r"\$\(|`", value):
        command.survey.unknown(f"{name} holds a command")
    elif _LOADERS.fullmatch(name):
        # This can turn any listed program into another, so a Grant that lists programs must list it too.
        command.survey.run(f"{name}=")
        if name in ("BASH_ENV", "LD_PRELOAD"):
            for code in command.script(value):
                command.shell(code)
