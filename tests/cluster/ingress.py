"""Traefik as the cluster's ingress controller, on the node's loopback."""

import ssl
from pathlib import Path

from tests.cluster.images import run
from tests.cluster.kube import KUBECONFIG
from tests.support.services import Server, free_port, listens

_PROGRAM = Path("/opt/traefik/bin/traefik")


class Traefik(Server):
    """It gives the namespace a Secret `tls`, with a certificate for `localhost`."""

    def __init__(self, namespace):
        assert _PROGRAM.exists(), "Traefik is not installed: run scripts/test-cluster"
        super().__init__("deskfleet-traefik-")
        key, certificate = self.folder / "key", self.folder / "certificate"
        run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"),
            *("-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate),
        )
        namespace.kubectl("create", "secret", "tls", "tls", "--key", key, "--cert", certificate)
        self.trust = ssl.create_default_context(cafile=certificate)
        self.plain_port = free_port()
        self.https = f"https://localhost:{self.port}"
        self.http = f"http://localhost:{self.plain_port}"

    def start(self):
        flags = [
            "--global.checknewversion=false",
            "--providers.kubernetesingress",
            f"--entrypoints.web.address=127.0.0.1:{self.plain_port}",
            f"--entrypoints.websecure.address=127.0.0.1:{self.port}",
        ]
        self.spawn([_PROGRAM, *flags], env={"KUBECONFIG": str(KUBECONFIG)})
        self.wait_for(lambda: listens(self.port))
