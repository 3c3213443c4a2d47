"""Telling the files that hold credentials, which are neither stored nor sent."""

import re
from contextlib import suppress
from pathlib import Path

_CREDENTIALS = re.compile(
    r"""
    \.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|gpg|env)$ | ^\.env | ^[._]netrc$ | ^id_(rsa|dsa|e[cd])
    | credential | passw(or)?d | service.?account | (api|access|private|secret).?keys?(\b|_)
    | client.secret | (\b|_)(secrets?|token|creds)(\.\w+)?$ | ^(kaggle\.json|kubeconfig)$
    | ^(keys?|auth)(\.\w+)?$
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Of modules, only these: keys.py and token.py are as likely to be part of a game.
_CREDENTIAL_MODULES = re.compile(
    r"credentials?|creds|secrets?|passwords?|api_?keys?", re.IGNORECASE
)
_CREDENTIAL_FOLDERS = {"secrets", "credentials", ".secrets", ".ssh", ".aws"}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")


def holds_credentials(path: Path) -> bool:
    """Such a file does not even count in an id: its digest would help to guess a password."""
    real = path.resolve()
    if path.suffix == ".py":
        return bool(_CREDENTIAL_MODULES.fullmatch(real.stem))
    if any(
        _CREDENTIALS.search(p.name) or p.parent.name in _CREDENTIAL_FOLDERS for p in (path, real)
    ):
        return True
    with suppress(OSError), path.open("rb") as file:
        return bool(_PRIVATE_KEY.search(file.read(4096)))
    return False
