import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from broker.certificates import ca_pem, expiry, server_pem
from core import DroplessError
from core.settings import Settings


def settings_for(folder, host="localhost", **network):
    return Settings(folder=folder, network={"host": host, **network})


def handshake(settings, authority, host):
    """In memory, with the checks that Python 3.13 makes by default."""
    path = settings.folder / "shown.pem"
    path.write_text(server_pem(settings))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(path)
    verifying = ssl.create_default_context(cadata=authority)
    verifying.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = verifying.wrap_bio(down, up, server_hostname=host)
    for side in (client, serving.wrap_bio(up, down, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "::1"])
def test_a_strict_client_accepts_the_certificate_for_its_host_only(tmp_path, host):
    settings = settings_for(tmp_path, host)
    handshake(settings, ca_pem(settings), host)
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(settings, ca_pem(settings), "another.invalid")


def test_a_device_whose_clock_says_1970_accepts_the_certificate(tmp_path):
    settings = settings_for(tmp_path)
    store = Store(x509.load_pem_x509_certificates(ca_pem(settings).encode()))
    policy = PolicyBuilder().store(store).time(datetime(1970, 1, 1, 0, 0, 30, tzinfo=UTC))
    shown = x509.load_pem_x509_certificate(server_pem(settings).encode())
    assert len(policy.build_server_verifier(x509.DNSName("localhost")).verify(shown, [])) == 2


def test_a_certificate_is_renewed_under_the_same_ca_only_when_due(tmp_path):
    settings, now = settings_for(tmp_path), datetime.now(UTC)
    first, authority = server_pem(settings), ca_pem(settings)
    assert server_pem(settings, now + timedelta(days=200)) == first
    assert expiry(server_pem(settings, now + timedelta(days=300))) > expiry(first)
    handshake(settings_for(tmp_path, other_hosts=["127.0.0.1"]), authority, "127.0.0.1")


def test_the_users_own_certificate_is_used_and_its_key_never_reaches_a_device(tmp_path):
    theirs = settings_for(tmp_path / "theirs")
    (tmp_path / "all.pem").write_text(server_pem(theirs) + ca_pem(theirs))
    settings = settings_for(tmp_path, certificate_file="all.pem", key_file="all.pem", ca_file="all.pem")
    handshake(settings, ca_pem(settings), "localhost")
    assert "PRIVATE" not in ca_pem(settings)
    with pytest.raises(DroplessError, match="is not the key"):
        server_pem(settings_for(tmp_path, certificate_file="all.pem", key_file="theirs/tls/ca.key"))
