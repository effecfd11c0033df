"""A lab's certificate authority, and the keys that it signs."""

from __future__ import annotations

import shutil
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage

from gpulab.model.paths import write_private

_FILES = ("ca.crt", "server.crt", "server.key", "admin.crt", "admin.key", "tokens.key")
_CA = x509.Name.from_rfc4514_string("CN=gpulab")
_LIFETIME = timedelta(days=3650)


def ensure_pki(folder: Path) -> None:
    """Make every key, unless all are there. The authority's own key is never stored."""
    if all((folder / file).is_file() for file in _FILES):
        return
    shutil.rmtree(folder, ignore_errors=True)
    authority = ec.generate_private_key(ec.SECP256R1())
    # Python 3.13 and later verify strictly, and want key usage and key identifiers spelled out.
    signing = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    root = (
        _certificate(_CA, authority, authority)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signing, critical=True)
    )
    _write_certificate(folder / "ca.crt", root, authority)

    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    for name, subject, usage in (
        ("server", "CN=kube-apiserver", Usage.SERVER_AUTH),
        ("admin", "CN=gpulab,O=system:masters", Usage.CLIENT_AUTH),
    ):
        key = _write_key(folder / f"{name}.key")
        leaf = (
            _certificate(x509.Name.from_rfc4514_string(subject), key, authority)
            .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
            .add_extension(loopback, critical=False)
        )
        _write_certificate(folder / f"{name}.crt", leaf, authority)
    _write_key(folder / "tokens.key")


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
    return (
        x509.CertificateBuilder(_CA, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(issuer, critical=False)
    )


def _write_certificate(
    path: Path, certificate: x509.CertificateBuilder, authority: ec.EllipticCurvePrivateKey
) -> None:
    signed = certificate.sign(authority, hashes.SHA256())
    write_private(path, signed.public_bytes(serialization.Encoding.PEM))


def _write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    write_private(
        path, key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    )
    return key
