"""The token, and the TLS identities that follow from it.

Each role's Ed25519 key is derived from the token, so every holder of the token can make both
certificates and nobody else can. Each side of a connection trusts only the role that it expects.
"""

import datetime
import os
import secrets
import ssl
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from netcdc.errors import InputError
from netcdc.protocol.sealing import derive

TOKEN_VARIABLE = "NETCDC_TOKEN"
TOKEN_FILE_VARIABLE = "NETCDC_TOKEN_FILE"
MIN_TOKEN_LENGTH = 32
_REMEMBERED = 8  # Each run has a new token, and needs three contexts.

Role = Literal["coordinator", "worker"]


def new_token() -> str:
    return secrets.token_hex(32)


def token_from_environment() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "")
    if not token and (path := os.environ.get(TOKEN_FILE_VARIABLE)):
        from netcdc.documents import read_text  # Workers otherwise never need YAML.

        token = read_text(Path(path), "token file")
    if len(token := token.strip()) < MIN_TOKEN_LENGTH:
        problem = f"has only {len(token)} characters" if token else "is not set"
        raise InputError(
            f"{TOKEN_VARIABLE} {problem}. Give the coordinator and every worker the same secret "
            f"of at least {MIN_TOKEN_LENGTH} characters; `netcdc token` makes one."
        )
    return token


@lru_cache(_REMEMBERED)
def tls_context(token: str, role: Role, trusts: Role, *, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    if server:
        context.num_tickets = 0
    context.load_verify_locations(cadata=_credentials(token, trusts)[1].decode())
    key, certificate = _credentials(token, role)
    # The ssl module reads keys only from a path, so the key is on disk for a moment, encrypted.
    password = secrets.token_hex(32).encode()
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(locked + certificate)
        context.load_cert_chain(file.name, password=password)
    return context


@lru_cache(_REMEMBERED)
def _credentials(token: str, role: Role) -> tuple[Ed25519PrivateKey, bytes]:
    key = Ed25519PrivateKey.from_private_bytes(derive(os.fsencode(token), f"{role} key"))
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"netcdc {role}")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=1,
        # Valid whatever a host's clock says.
        not_valid_before=datetime.datetime(1970, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31),
    ).sign(key, None)
    return key, certificate.public_bytes(serialization.Encoding.PEM)
