"""The stack's CA and its server certificate, or the user's own."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from broker.locking import locked
from core import DroplessError
from core.registry.tls import server_files, tls_folder
from core.settings import Settings
from core.settings.files import write_private

VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)  # Where a device with no clock battery starts counting.
CA_LIFE = timedelta(days=20 * 365)
SERVER_LIFE = timedelta(days=365)
RENEW_WITHIN = timedelta(days=120)

Key = ec.EllipticCurvePrivateKey


def server_pem(settings: Settings, now: datetime | None = None) -> str | None:
    """The chain and key to show to devices, made or renewed if that is due. None without TLS."""
    network = settings.network
    if network.host is None:
        return None
    if network.certificate_file:
        return _own_pem(settings)
    now = now or datetime.now(UTC)
    path, _ = server_files(settings)
    names = _names([network.host, *network.other_hosts])
    with locked(tls_folder(settings)):
        ca, ca_key = _authority(settings, now)
        if not path.exists() or _due(x509.load_pem_x509_certificate(path.read_bytes()), ca, names, now):
            key = ec.generate_private_key(ec.SECP256R1())
            certificate = (
                _builder(_subject(network.host), key, ca.subject, ca_key, now + SERVER_LIFE, is_ca=False)
                .add_extension(names, critical=False)
                .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
                .sign(ca_key, hashes.SHA256())
            )
            write_private(path, certificate.public_bytes(Encoding.PEM) + _key_pem(key))
        return path.read_text()


def ca_pem(settings: Settings) -> str | None:
    """What devices verify the server with. None without TLS, or where their system's CAs do."""
    network = settings.network
    if network.ca_file:
        try:
            authorities = x509.load_pem_x509_certificates((settings.folder / network.ca_file).read_bytes())
        except ValueError:
            raise DroplessError(
                f"network.ca_file: {network.ca_file} holds no certificate", hint="save the CA as PEM"
            ) from None
        return _certificates_pem(authorities)  # Not the file's text, which may also hold a key.
    if network.host is None or network.certificate_file:
        return None
    with locked(tls_folder(settings)):
        return _certificates_pem([_authority(settings, datetime.now(UTC))[0]])


def expiry(pem: str) -> datetime:
    return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc


def _own_pem(settings: Settings) -> str:
    chain_file, key_file = server_files(settings)
    try:
        chain = x509.load_pem_x509_certificates(chain_file.read_bytes())
        key = load_pem_private_key(key_file.read_bytes(), password=None)
    except (OSError, TypeError, ValueError) as error:
        raise DroplessError(
            f"cannot use {chain_file} with {key_file}: {error}",
            hint="give a PEM certificate, and its PEM key with no passphrase",
        ) from None
    if key.public_key() != chain[0].public_key():
        raise DroplessError(
            f"{key_file} is not the key of the first certificate in {chain_file}",
            hint="put the server's certificate first, then its chain",
        )
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return _certificates_pem(chain) + key_pem.decode()


def _authority(settings: Settings, now: datetime) -> tuple[x509.Certificate, Key]:
    certificate_file, key_file = tls_folder(settings) / "ca.pem", tls_folder(settings) / "ca.key"
    if not certificate_file.exists():
        new_key = ec.generate_private_key(ec.SECP256R1())
        name = _subject(f"dropless CA {x509.random_serial_number() % 16**8:08x}")
        made = _builder(name, new_key, name, new_key, now + CA_LIFE, is_ca=True)
        write_private(key_file, _key_pem(new_key))
        write_private(certificate_file, made.sign(new_key, hashes.SHA256()).public_bytes(Encoding.PEM))
    key = load_pem_private_key(key_file.read_bytes(), password=None)
    assert isinstance(key, Key)
    return x509.load_pem_x509_certificate(certificate_file.read_bytes()), key


def _due(
    current: x509.Certificate, ca: x509.Certificate, names: x509.SubjectAlternativeName, now: datetime
) -> bool:
    return (
        current.not_valid_after_utc - now < RENEW_WITHIN
        or current.issuer != ca.subject
        or current.extensions.get_extension_for_class(x509.SubjectAlternativeName).value != names
    )


def _builder(
    subject: x509.Name, key: Key, issuer: x509.Name, issuer_key: Key, until: datetime, *, is_ca: bool
) -> x509.CertificateBuilder:
    """With every extension that strict verification, the default from Python 3.13, asks for."""
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(VALID_FROM)
        .not_valid_after(until)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False
        )
    )


def _names(hosts: list[str]) -> x509.SubjectAlternativeName:
    # An address is listed as a name too, since older mbedTLS compares only names.
    names: list[x509.GeneralName] = []
    for host in dict.fromkeys(hosts):
        names.append(x509.DNSName(host.encode("idna").decode()))
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(host)))
        except ValueError:
            continue
    return x509.SubjectAlternativeName(names)


def _subject(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name[:64])])


def _key_pem(key: Key) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _certificates_pem(certificates: list[x509.Certificate]) -> str:
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
