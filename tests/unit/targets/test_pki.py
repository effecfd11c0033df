import ssl
from contextlib import suppress

from gpulab.targets.local.control_plane import ensure_pki


def test_the_server_and_the_admin_trust_each_other_and_the_admin_is_a_master(tmp_path):
    ensure_pki(pki := tmp_path / "pki")

    def context(protocol, name):
        made = ssl.SSLContext(protocol)
        made.verify_mode, made.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_X509_STRICT
        made.load_verify_locations(pki / "ca.crt")
        made.load_cert_chain(pki / f"{name}.crt", pki / f"{name}.key")
        return made

    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context(ssl.PROTOCOL_TLS_CLIENT, "admin").wrap_bio(
        down, up, server_hostname="127.0.0.1"
    )
    server = context(ssl.PROTOCOL_TLS_SERVER, "server").wrap_bio(up, down, server_side=True)
    for side in (client, server, client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    subject = dict(part[0] for part in server.getpeercert()["subject"])
    assert (subject["commonName"], subject["organizationName"]) == ("gpulab", "system:masters")
