"""The one kind of error that users see."""


class RemitError(Exception):
    """Something went wrong, and `remedy` says what to do about it."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem}. {remedy}" if remedy else f"{problem}.")
        self.problem = problem
        self.remedy = remedy


class UsageError(RemitError):
    """The command line was wrong."""


class FormatError(ValueError):
    """A text does not parse. Whoever knows the file's name makes a `RemitError` of it."""

    def __init__(self, problem: str, line: int = 1) -> None:
        super().__init__(problem)
        self.line = line


class CutShortError(RemitError):
    """Something that had begun was stopped, so nobody knows how much of it was done."""


class ForgedError(RemitError):
    """A request does not prove that it comes, just now, from whom it should."""


REPAIR = "Run `remit doctor --repair` in a terminal."
