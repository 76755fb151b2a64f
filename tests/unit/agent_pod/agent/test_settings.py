import ssl

import pytest

from agent_pod.agent.main import main
from agent_pod.agent.settings import PodSettings
from tests.support.certificate_authority import CertificateAuthority


@pytest.fixture(autouse=True)
def required(monkeypatch):
    monkeypatch.setenv("DESKFLEET_URL", "https://127.0.0.1:1")
    monkeypatch.setenv("DESKFLEET_POD_TOKEN", "made-up")


def test_a_ca_bundle_is_taken_as_pem_and_otherwise_gets_one_sentence(monkeypatch, capsys, tmp_path):
    bundle = CertificateAuthority(tmp_path).bundle
    monkeypatch.setenv("DESKFLEET_CA_BUNDLE", str(bundle))
    assert PodSettings().ca_bundle == bundle

    bundle.write_bytes(ssl.PEM_cert_to_DER_cert(bundle.read_text()))
    assert main() == 2
    assert capsys.readouterr().err == (
        f"DESKFLEET_CA_BUNDLE: {bundle} cannot be read as PEM certificates.\n"
    )
