"""Keys and certificates."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

Key = ec.EllipticCurvePrivateKey

_CA = x509.Name.from_rfc4514_string("CN=gpulab")
_LIFETIME = timedelta(days=3650)


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def key_text(key: Key) -> str:
    form, plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, form, plain).decode()


class Authority:
    """A new certificate authority. Its own key is never stored."""

    def __init__(self) -> None:
        self._key = new_key()
        # Python 3.13 and later verify strictly, and want key usage and key identifiers spelled out.
        signing = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        root = (
            self._begin(_CA, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signing, critical=True)
        )
        self.certificate = self._sign(root)

    def issue(self, subject: str, serving: x509.GeneralName | None = None) -> tuple[str, str]:
        """A certificate and its key: for a server of that name, or else for a client."""
        key, purposes = new_key(), ExtendedKeyUsageOID
        usage = x509.ExtendedKeyUsage([purposes.SERVER_AUTH if serving else purposes.CLIENT_AUTH])
        leaf = self._begin(x509.Name.from_rfc4514_string(subject), key).add_extension(usage, False)
        if serving:
            leaf = leaf.add_extension(x509.SubjectAlternativeName([serving]), critical=False)
        return self._sign(leaf), key_text(key)

    def _begin(self, subject: x509.Name, key: Key) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder(_CA, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + _LIFETIME)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer, critical=False)
        )

    def _sign(self, certificate: x509.CertificateBuilder) -> str:
        signed = certificate.sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM).decode()
