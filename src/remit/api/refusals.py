"""The two ways in which a guarded function does not run. Neither is a kind of the other."""

from remit.core.errors import RemitError


class _Refusal(RemitError):  # noqa: N818 - a refusal is an answer, and not a fault.
    def __init__(self, message: str, rule: str = "", receipt: int = 0) -> None:
        super().__init__(message)
        self.args = (message,)
        self.rule = rule
        self.receipt = receipt


class Denied(_Refusal):
    """The call was denied by `rule`, as `receipt` records. The message is fit to hand back to a model."""


class Held(_Refusal):
    """The call waits for a person, as hold `id` with `digest`. Once it is approved, make the identical call again."""

    id: int = 0
    digest: str = ""
