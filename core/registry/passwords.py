"""Passwords, hashed as Mosquitto's password file wants them."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode

# Mosquitto 2.0 checks on its only thread, with this count. A password's 128 random bits are its strength.
_ROUNDS = 101
SALT_BYTES = 12


def new_password() -> str:
    return secrets.token_hex(16)  # Fits the 32 characters that small firmware keeps, and needs no quoting.


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def password_matches(password: str, password_hash: str) -> bool:
    salt = b64decode(password_hash.split("$")[3])
    return hmac.compare_digest(hash_password(password, salt), password_hash)
