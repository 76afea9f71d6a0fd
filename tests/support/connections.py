"""A Connection to the test's bucket."""

import json
import secrets
from functools import cache

import pytest

from tests.support.front import S3Front


@cache
def _private_key():
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return (
        rsa.generate_private_key(65537, 2048)
        .private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        .decode()
    )


def service_account(token_uri):
    """Return a key of Google's, with which a client asks a stand-in for its token."""
    key = {"type": "service_account", "client_email": "a@b.example", "private_key": _private_key()}
    return key | {"token_uri": token_uri}


@pytest.fixture
def connection(bucket_site, monkeypatch):
    """Return a function that gives a Connection a new secret, the only one that the bucket then takes."""
    from airflow_tfrecord.provider import hooks

    root, front = bucket_site
    conn_id = f"c{secrets.token_hex(4)}"
    hooks.use_connections()

    def rotate(secret, **extra):
        if isinstance(front, S3Front):
            fields = {"conn_type": "aws", "login": secret, "password": secret and "hidden"}
        else:
            key = service_account(f"{front.url}/token/{secret}")
            fields = {
                "conn_type": "google_cloud_platform",
                "extra": {"keyfile_dict": json.dumps(key)} | extra,
            }
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields))
        front.credentials = {root.parent.name: secret or "none will do"}
        return conn_id

    return rotate
