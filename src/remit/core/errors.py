"""The one kind of error that users see."""

import errno


class RemitError(Exception):
    """Something went wrong, and `remedy` says what to do about it."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        sentence = problem if problem.endswith("?") else f"{problem}."
        super().__init__(f"{sentence} {remedy}" if remedy else sentence)
        self.problem = problem
        self.remedy = remedy


class UsageError(RemitError):
    """The command line was wrong."""


class FormatError(ValueError):
    """A text does not parse. Whoever knows the file's name makes a `RemitError` of it."""

    def __init__(self, problem: str, line: int = 1) -> None:
        super().__init__(problem)
        self.line = line


class DamagedError(RemitError):
    """A stored file is not as remit left it. One that only cannot be reached just now is not damaged."""


class CutShortError(RemitError):
    """Something that had begun was stopped, so nobody knows how much of it was done."""


class ForgedError(RemitError):
    """A request does not prove that it comes, just now, from whom it should."""


REPAIR = "Run `remit doctor --repair` in a terminal."
UPGRADE = "Upgrade remit."
MAKE_ROOM = "Free some space on that disk. Nothing needs repair."

_REMEDIES = {
    errno.ENOSPC: MAKE_ROOM,
    errno.EDQUOT: MAKE_ROOM,
    errno.EROFS: "Mount that disk so that it can be written to. Nothing needs repair.",
    errno.EACCES: "Check the owner and permissions of it, and of its folder.",
}


def explained(error: OSError, path: object = None) -> RemitError:
    """Say what the system refused, and what to do about it. `path` is for an error that names none."""
    where, cause = path or error.filename, error.strerror or str(error).rstrip(".")
    return RemitError(f"{where}: {cause}" if where else cause, _REMEDIES.get(error.errno or 0, ""))
