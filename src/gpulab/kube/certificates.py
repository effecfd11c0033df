"""Keys and certificates for a lab's API server and webhooks."""

import trustme


class Authority:
    """A new certificate authority. Its own key is never stored."""

    def __init__(self) -> None:
        self._ca = trustme.CA(organization_name="gpulab", path_length=0)
        self.certificate = self._ca.cert_pem.bytes().decode()

    def issue(
        self, name: str, host: str = "client.invalid", group: str | None = None
    ) -> tuple[str, str]:
        """A certificate and its key. Go refuses one with no host, so a client has a made-up one."""
        leaf = self._ca.issue_cert(host, common_name=name, organization_name=group)
        return leaf.cert_chain_pems[0].bytes().decode(), leaf.private_key_pem.bytes().decode()
