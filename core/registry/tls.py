"""Where the certificate is that brokers and HTTP ingest show to devices."""

from pathlib import Path

from core.settings import Settings


def tls_folder(settings: Settings) -> Path:
    return settings.folder / "tls"


def server_files(settings: Settings) -> tuple[Path, Path]:
    """The certificate chain and its key. Ours share a file, so that a renewal replaces both at once."""
    network = settings.network
    if network.certificate_file and network.key_file:
        return settings.folder / network.certificate_file, settings.folder / network.key_file
    return (tls_folder(settings) / "server.pem",) * 2
