"""`remit completion`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from remit.cli.commands import build_app


def completion(shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="Your shell.")], /) -> None:
    """Print the script for Tab completion in your shell. Save it where the shell looks, and again after an upgrade:

    ```
    remit completion bash > ~/.local/share/bash-completion/completions/remit
    remit completion zsh > ~/.zfunc/_cyclopts_remit    # with ~/.zfunc in fpath
    remit completion fish > ~/.config/fish/completions/remit.fish
    ```
    """
    print(build_app().generate_completion(shell=shell))
