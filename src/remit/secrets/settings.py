"""Which store is used. The keys are those of Symbiont's `[secrets]` table.

They are read only from the state folder: a repository's file could send the user's Vault token anywhere.
"""

from typing import Any, Literal

from msgspec import Struct

from remit.core import limits
from remit.core.documents import Document, check_ranges
from remit.core.files import read_text
from remit.core.home import Home

Format = Literal["json", "yaml", "toml", "env"]


class Auth(Struct, frozen=True):
    method: Literal["token", "approle", "kubernetes", "aws"] = "token"
    mount_path: str = ""
    token: str = ""
    role_id: str = ""
    secret_id: str = ""
    role: str = ""
    token_path: str = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    region: str = ""
    server_id: str = ""

    def __post_init__(self) -> None:
        needed = {"approle": "role_id", "kubernetes": "role", "aws": "role"}.get(self.method)
        if needed and not getattr(self, needed):
            raise ValueError(f"The method {self.method} needs `{needed}`")


class Tls(Struct, frozen=True):
    ca_cert: str = ""
    client_cert: str = ""
    client_key: str = ""
    skip_verify: bool = False

    def __post_init__(self) -> None:
        if self.skip_verify:
            raise ValueError("The server's certificate is always checked, so give `ca_cert` and not `skip_verify`")


class Key(Struct, frozen=True):
    provider: Literal["env", "file", "os_keychain"] = "env"
    env_var: str = ""
    file_path: str = ""
    service: str = "symbiont"
    account: str = "secrets"

    def __post_init__(self) -> None:
        if self.provider == "file" and not self.file_path:
            raise ValueError("The provider file needs `file_path`")


class Encryption(Struct, frozen=True):
    """An encrypted file names its own algorithm and KDF."""

    enabled: bool = False
    key: Key = Key()
    algorithm: str = ""
    kdf: str = ""


class Common(Struct, frozen=True):
    timeout_seconds: float = 30
    max_retries: float = 3
    enable_cache: bool = True
    cache_ttl_seconds: float = 300
    audit: Any = None

    def __post_init__(self) -> None:
        check_ranges(self, timeout_seconds=(0.1, 600), max_retries=(0, 10), cache_ttl_seconds=(0, 86_400))


class Settings(Struct, frozen=True):
    type: Literal["local", "vault", "file"]
    common: Common = Common()

    url: str = ""
    allow_http: bool = False
    namespace: str = ""
    mount_path: str = "secret"
    api_version: Literal["v2", "v1"] = "v2"
    auth: Auth = Auth()
    tls: Tls = Tls()

    path: str = ""
    format: Format | None = None
    encryption: Encryption = Encryption()

    # Symbiont's, with no effect here.
    connection: Any = None
    permissions: Any = None
    watch_for_changes: Any = None
    backup: Any = None

    def __post_init__(self) -> None:
        if self.type == "file" and not self.path.startswith(("/", "~/")):
            raise ValueError("A file store needs a `path` that starts with / or ~/")


def load(home: Home) -> Settings:
    try:
        text = read_text(home.secrets_settings, limits.DOCUMENT_BYTES)
    except FileNotFoundError:
        return Settings("local")
    document = Document(text, str(home.secrets_settings), "Correct it, or remove the file to use the local store.")
    document.take_format(document.table)
    if not document.table:
        return Settings("local")
    return document.read(Settings, *["secrets"] * ("secrets" in document.table))
