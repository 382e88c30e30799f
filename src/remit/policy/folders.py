"""A folder of policies that is read again when it changes."""

import time
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.files import stamp
from remit.policy.cedar import Policies
from remit.policy.sources import policy_files, read_policies

_FILES_CHECKED_EVERY_CALL = 16
_SECONDS_BETWEEN_FULL_CHECKS = 1.0


def load_folder(folder: Path) -> Policies:
    """Read every policy. A folder that is missing has none."""
    try:
        files = policy_files(folder) if folder.is_dir() else []
        return Policies([policy for path in files for policy in read_policies(path)])
    except OSError as error:
        raise RemitError(f"{error.filename} could not be read: {error.strerror}", "Fix or remove it.") from None


class PolicyFolder:
    """After a bad edit, `problem` says what is wrong and the last good set stays in force."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problem: RemitError | None = None
        self._good: Policies | None = None
        self._files: list[Path] = []
        self._stamps: list[object] = []
        self._checked_at = 0.0

    def refresh(self) -> bool:
        """Read the folder again if it has changed, and say whether it had."""
        own = stamp(self.folder)
        if self._stamps[:1] == [own]:
            is_large = len(self._files) > _FILES_CHECKED_EVERY_CALL
            if is_large and time.monotonic() - self._checked_at < _SECONDS_BETWEEN_FULL_CHECKS:
                return False
            self._checked_at = time.monotonic()
            if self._stamps[1:] == list(map(stamp, self._files)):
                return False
        earlier = self._stamps
        self._files = sorted(self.folder.glob("*.[cC][eE][dD][aA][rR]"))
        self._stamps = [own, *map(stamp, self._files)]
        # An editor's swap file changes the folder and none of the policies.
        if earlier and earlier[1:] == self._stamps[1:]:
            return False
        try:
            self._good, self.problem = load_folder(self.folder), None
        except RemitError as error:
            self.problem = error
        return True

    @property
    def has_good_set(self) -> bool:
        return self._good is not None and bool(self._good.policies or not self.problem)

    def policies(self) -> Policies:
        """Return the set in force, raising the problem if there never was a good one."""
        if self._good is None or not self.has_good_set:
            raise self.problem or RemitError(f"{self.folder} has not been read")
        return self._good
