"""What each of Vault's auth methods presents."""

import base64
import json
import os
from pathlib import Path
from typing import Any

from remit.core import extras
from remit.core.errors import RemitError
from remit.secrets.keys import read_credential
from remit.secrets.settings import Auth

_WHO_AM_I = "Action=GetCallerIdentity&Version=2011-06-15"


def variable(name: str) -> str:
    """Return VAULT_`name`, or OpenBao's spelling of it."""
    return (os.environ.get(f"VAULT_{name}") or os.environ.get(f"BAO_{name}") or "").strip()


def own_token(auth: Auth) -> str:
    if token := _given(auth.token) or variable("TOKEN"):
        return token
    if Path("~/.vault-token").expanduser().is_file():
        return read_credential("~/.vault-token", "it with `vault login`")
    raise RemitError("There is no token for Vault", "Set VAULT_TOKEN, or run `vault login`.")


def login(auth: Auth) -> dict[str, Any]:
    """Return the body of a request to log in."""
    if auth.method == "approle":
        secret_id = _given(auth.secret_id) or variable("SECRET_ID")
        return {"role_id": _given(auth.role_id)} | ({"secret_id": secret_id} if secret_id else {})
    if auth.method == "kubernetes":
        return {"role": auth.role, "jwt": read_credential(auth.token_path, "`auth.token_path`")}
    return {"role": auth.role} | _signed_for_aws(auth)


def _given(setting: str) -> str:
    """A setting of the form `${NAME}` is that variable, so that the file need hold no credential."""
    if not (setting.startswith("${") and setting.endswith("}")):
        return setting
    if value := os.environ.get(setting[2:-1], "").strip():
        return value
    raise RemitError(f"The variable {setting[2:-1]} is not set", "Set it, or change `[auth]` in secrets.toml.")


def _signed_for_aws(auth: Auth) -> dict[str, str]:
    """Vault learns who is calling by sending on this request to STS."""
    extras.require("aws", "botocore")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    domain = "amazonaws.com.cn" if auth.region.startswith("cn-") else "amazonaws.com"
    host = f"sts.{auth.region}.{domain}" if auth.region else f"sts.{domain}"
    headers = {"Host": host, "Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
    headers |= {"X-Vault-AWS-IAM-Server-ID": auth.server_id} if auth.server_id else {}
    request = AWSRequest("POST", f"https://{host}/", headers, _WHO_AM_I)
    try:
        SigV4Auth(Session().get_credentials(), "sts", auth.region or "us-east-1").add_auth(request)
    except (BotoCoreError, ClientError) as error:
        raise RemitError(
            f"There are no usable AWS credentials ({type(error).__name__})", "Set AWS_PROFILE, or attach a role."
        ) from None
    signed = json.dumps({name: [value] for name, value in request.headers.items()})
    parts = {"iam_request_url": request.url, "iam_request_body": _WHO_AM_I, "iam_request_headers": signed}
    encoded = {name: base64.b64encode(text.encode()).decode() for name, text in parts.items()}
    return {"iam_http_request_method": "POST"} | encoded
