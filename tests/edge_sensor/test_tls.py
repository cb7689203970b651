import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from edge_sensor import Sensor
from tests.support.edge import fake_ingest, free_port, write_device_file
from tests.support.stack import wait_until

PEM = serialization.Encoding.PEM


def certificate(years, address="127.0.0.1", issuer=None):
    """A CA, or with `issuer` a server's. `years` is its span, counted from now."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=server" if issuer else "CN=authority")
    start, end = (datetime.now(UTC) + timedelta(days=365 * year) for year in years)
    builder = x509.CertificateBuilder(
        issuer[0].subject if issuer else name, name, key.public_key(), x509.random_serial_number(), start, end
    )
    builder = builder.add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), True)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    return builder.add_extension(names, False).sign(issuer[1] if issuer else key, hashes.SHA256()), key


def problem_with(folder, authority, server, transport="http"):
    """None if a reading is delivered."""
    key = server[1].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(server[0].public_bytes(PEM) + key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    with fake_ingest(context) as ingest:
        port = int(ingest.url.rpartition(":")[2]) if transport == "mqtt" else free_port()
        ca_pem = authority[0].public_bytes(PEM).decode()
        file = write_device_file(folder, port, tls=True, ca_pem=ca_pem, ingest_url=ingest.url)
        with Sensor.from_file(file, transport=transport, clock_wait=0) as sensor:
            sensor.record("t", 1)
            wait_until(lambda: sensor.problem or not sensor.backlog)
            assert bool(ingest.messages) == (sensor.problem is None)
            return sensor.problem


@pytest.mark.parametrize("years", [(-1, 1), (5, 6)], ids=["a right clock", "a clock five years slow"])
def test_a_device_connects(tmp_path, years):
    authority = certificate(years)
    assert problem_with(tmp_path, authority, certificate(years, issuer=authority)) is None


@pytest.mark.parametrize("transport", ["mqtt", "http"])
@pytest.mark.parametrize("years", [(-1, 1), (5, 6)], ids=["a right clock", "a clock five years slow"])
def test_another_ca_another_name_and_an_expired_certificate_are_refused(tmp_path, years, transport):
    authority = certificate(years)
    for server, complaint in [
        (certificate(years, issuer=certificate(years)), "verify failed"),
        (certificate(years, "127.0.0.2", issuer=authority), "mismatch"),
        (certificate((-2, -1), issuer=authority), "expired"),
    ]:
        assert complaint in problem_with(tmp_path, authority, server, transport)
