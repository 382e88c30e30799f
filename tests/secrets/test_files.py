import base64
import json
import os
import sys

import keyring
import pytest
import tomlkit
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from hypothesis import given
from hypothesis import strategies as st
from keyring.backend import KeyringBackend

from remit.core.errors import RemitError
from remit.secrets import keys, logins
from remit.secrets.files import parse
from remit.secrets.settings import Auth

SAVED = {
    "json": '{\n"db/url": "a b#c",\n"pin": "0123"\n}\n',
    "yaml": '# comment\ndb/url: "a b#c"\npin: 0123\n',
    "toml": '# comment\n"db/url" = "a b#c"\npin = "0123"\n',
    "env": '# comment\nexport DB_URL="a b#c" # why\n\nPIN=0123\nEMPTY=\n',
}


def as_symbiont_encrypts(text, password, kdf="Argon2id-m65536-t3-p1", memory=65536, passes=3):
    salt, nonce = os.urandom(32), os.urandom(12)
    key = Argon2id(salt=salt, length=32, iterations=passes, lanes=1, memory_cost=memory).derive(password.encode())
    parts = {"ciphertext": AESGCM(key).encrypt(nonce, text.encode(), None), "nonce": nonce, "salt": salt}
    encoded = {name: base64.b64encode(data).decode() for name, data in parts.items()}
    return json.dumps(encoded | {"algorithm": "AES-256-GCM", "kdf": kdf})


@pytest.fixture
def use(bench, tmp_path):
    def used(name, text, more=""):
        (tmp_path / name).write_bytes(text.encode())
        bench.state.secrets_settings.write_text(f'[secrets]\ntype = "file"\npath = "{tmp_path / name}"\n{more}')

    return used


@pytest.mark.parametrize("kind", SAVED)
def test_files_as_people_save_them(use, take, kind):
    use(f"secrets.{kind}", "\ufeff" + SAVED[kind].replace("\n", "\r\n"))
    assert (take("file://db/url"), take("pin")) == ("a b#c", "0123")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("json", '{\n"a": "b",\n"c": hunter2}'),
        ("yaml", "a: b\nc: d\ne: hunter2: x"),
        ("toml", 'a = "b"\n\nc = hunter2\n'),
        ("env", "A=b\n\nC='hunter2\n"),
        ("env", "A=b\n\nhunter2\n"),
    ],
)
def test_a_mistake_gives_its_line_and_not_its_text(kind, text):
    with pytest.raises(RemitError, match=r"^file:3: ") as raised:
        parse(text, kind, "file")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "text"), [("yaml", 'a: "\\UFFFFFFFF"'), ("toml", "a." * 50_000 + "a = 1")], ids=["escape", "dots"]
)
def test_what_upsets_a_parser_is_refused(kind, text):
    with pytest.raises(RemitError, match=r"^file:1: this is not valid"):
        parse(text, kind, "file")


@given(st.sampled_from(list(SAVED)), st.text("ab1 \n\r\t\"'\\#=:,[]{}&*!|>-?%<\0", max_size=30))
def test_any_text_is_read_or_refused(kind, text):
    try:
        found = parse(text, kind, "file")
    except RemitError:
        return
    assert all(isinstance(name, str) and isinstance(value, str) and value for name, value in found.items())


@given(
    st.dictionaries(st.text("abAB_", min_size=1), st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
)
def test_what_was_written_is_read(values):
    assert parse(json.dumps(values), "json", "") == parse(tomlkit.dumps(values), "toml", "") == values


def test_aliases_cannot_blow_up():
    text = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    with pytest.raises(RemitError, match="bytes of JSON"):
        parse(text, "yaml", "file")


@pytest.mark.parametrize("cost", [(), ("Argon2", 19456, 2)])
def test_an_encrypted_file_opens_with_the_master_key(use, take, monkeypatch, cost):
    use("secrets.enc", as_symbiont_encrypts(SAVED["json"], "ab" * 32, *cost))
    with pytest.raises(RemitError, match="is encrypted"):
        take("pin")
    monkeypatch.setenv("REMIT_MASTER_KEY", "another")
    with pytest.raises(RemitError, match="the key is wrong"):
        take("pin")
    monkeypatch.setenv("SYMBIONT_MASTER_KEY", "ab" * 32)
    assert take("pin") == "0123"


def test_each_provider_of_a_key(use, take, monkeypatch, tmp_path):
    class Keychain(KeyringBackend):
        priority = 1

        def get_password(self, service, username):
            return "the key" if (service, username) == ("symbiont", "secrets") else None

        def set_password(self, service, username, password):
            raise AssertionError

    monkeypatch.setattr(keyring.core, "_keyring_backend", Keychain())
    monkeypatch.setenv("OWN", "the key")
    (tmp_path / "key").write_text("the key\n")
    sealed = as_symbiont_encrypts(SAVED["env"], "the key")
    for key in ('env_var = "OWN"', f'provider = "file"\nfile_path = "{tmp_path}/key"', 'provider = "os_keychain"'):
        use("sealed", sealed, f'format = "env"\nencryption.enabled = true\n[secrets.encryption.key]\n{key}')
        assert take("pin") == "0123"


def test_a_file_that_should_be_encrypted_must_be(use, take):
    use("secrets.json", SAVED["json"], "encryption.enabled = true")
    with pytest.raises(RemitError, match="is not encrypted"):
        take("pin")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('type = "vault"\nuri = "x"', ":2: There is no key `uri`"),
        ('type = "vault"\n[auth]\nmethod = "approle"', ":2: The method approle needs `role_id`"),
        ('type = "vault"\n[tls]\nskip_verify = true', ":2: The server's certificate is always checked"),
        ('type = "vault"\n[common]\nmax_retries = 99', "is from 0 to 10"),
        ('type = "vault"', "no usable address"),
        ('type = "vault"\nurl = "https://vault..invalid"', "no usable address"),
        ('type = "vault"\nurl = "http://vault.invalid"', "unencrypted"),
        ('type = "file"\npath = "relative.json"', "starts with /"),
        ('url = "https://vault.invalid"', "`type` is missing"),
    ],
)
def test_wrong_settings_are_explained(bench, take, text, problem):
    bench.state.secrets_settings.write_text(text)
    with pytest.raises(RemitError, match=problem):
        take("A")


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("keyring", "keychain", lambda: keys.from_keychain("service", "account")),
        ("botocore", "aws", lambda: logins.login(Auth("aws", role="role"))),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RemitError, match=f"the extra `{extra}`"):
        use()
