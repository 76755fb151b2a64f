"""A made-up certificate authority, and a certificate from it for 127.0.0.1."""

import ssl
import subprocess

_NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


class CertificateAuthority:
    def __init__(self, folder):
        for options in (
            "-subj /CN=TestAuthority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
            "-subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key"
            " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ):
            subprocess.run(f"{_NEW} {options}".split(), cwd=folder, check=True, capture_output=True)
        self.bundle = folder / "ca.pem"
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.load_cert_chain(folder / "site.pem", folder / "site.key")
