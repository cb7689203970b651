"""TLS that always verifies the server, even from a device whose clock is years slow."""

from __future__ import annotations

import functools
import ssl
import time
from collections.abc import Callable
from typing import TypeVar

from edge_sensor.errors import SensorError

_NOT_YET_VALID = 9  # OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID.
_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which the ssl module has no name for.

Connection = TypeVar("Connection")


class _ExpiryCheckingSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        certificate = self.getpeercert() or {}
        if ssl.cert_time_to_seconds(str(certificate["notAfter"])) < time.time():
            self.close()
            raise ssl.SSLError("the server's certificate has expired")


@functools.lru_cache(maxsize=8)
def context(ca_pem: str | None, *, slow_clock: bool = False) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Verifies the chain and the host's name.
    made.minimum_version = ssl.TLSVersion.TLSv1_2
    if ca_pem is None:
        made.load_default_certs()
    else:
        try:
            made.load_verify_locations(cadata=ca_pem)
        except (ssl.SSLError, TypeError):
            raise SensorError("'ca_pem' holds no certificate; copy the device file again") from None
    if slow_clock:
        made.verify_flags |= _NO_CHECK_TIME
        made.sslsocket_class = _ExpiryCheckingSocket
    return made


def connect(ca_pem: str | None, attempt: Callable[[ssl.SSLContext], Connection]) -> Connection:
    """A certificate from the future means that our clock is slow, so its start date alone is waived."""
    try:
        return attempt(context(ca_pem))
    except ssl.SSLCertVerificationError as error:
        if error.verify_code != _NOT_YET_VALID:
            raise
    return attempt(context(ca_pem, slow_clock=True))
