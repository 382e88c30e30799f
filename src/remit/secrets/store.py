"""What each kind of store must do."""

from abc import ABC, abstractmethod

from remit.core.errors import RemitError


class Store(ABC):
    """A namespace is an agent's name, or `names.SHARED`. No error quotes a value."""

    title: str

    @abstractmethod
    def get(self, namespace: str, name: str) -> str | None:
        """Return None only if it is not there. A store that cannot say raises, so that nothing else stands in."""

    def get_field(self, namespace: str, name: str, field: str) -> str | None:
        raise RemitError(f"Secrets in {self.title} have no fields", f"Leave out `#{field}`.")

    @abstractmethod
    def names(self, namespace: str | None = None) -> list[tuple[str, str]]:
        """Return the namespace and name of each secret, or of each in one namespace."""

    @abstractmethod
    def put(self, namespace: str, values: dict[str, str]) -> None: ...

    @abstractmethod
    def remove(self, namespace: str, name: str) -> None: ...
