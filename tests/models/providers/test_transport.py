"""Keys, proxies, certificates and redirects."""

import ssl
import subprocess
import sys

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer, build_error_response

ROWS = ticket_routing.generate_tickets(12)


def evaluate_prompt_on_server(server, rows=ROWS, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", rows, **{**server.options, **options}
    )


def test_api_key_is_sent_only_to_its_provider(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-student")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-secret-teacher")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    other = ScriptedServer()
    options = {"teacher": "anthropic/claude", "teacher_base_url": other.url, **server.options}
    strop.optimize(ticket_routing.PROMPT, ticket_routing.generate_tickets(), budget=100, **options)
    other.close()
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer sk-secret-student"}
    assert {headers["Authorization"] for headers in other.headers} == {"Bearer sk-secret-teacher"}
    assert "org-secret" not in str(other.headers)
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"sk-secret" in f.read_bytes()]

    server.intercept = lambda body: build_error_response(
        401, "Incorrect API key: sk-secret-student"
    )
    with pytest.raises(strop.StropError, match=r"Incorrect API key: \[key\]") as error_info:
        evaluate_prompt_on_server(server, no_cache=True)
    assert error_info.value.__context__ is None
    with pytest.raises(strop.StropError, match="contains a credential"):
        evaluate_prompt_on_server(server, base_url=server.url.replace("//", "//me:secret@"))


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_proxy_variable_applies_unless_host_is_exempt(server, monkeypatch, scheme):
    proxy = ScriptedServer()
    monkeypatch.setenv("http_proxy", scheme + proxy.url.split("/")[2])
    monkeypatch.setenv("no_proxy", "")
    evaluate_prompt_on_server(server)
    assert (len(proxy.requests), len(server.requests)) == (len(ROWS), 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    evaluate_prompt_on_server(server, no_cache=True)
    proxy.close()
    assert (len(proxy.requests), len(server.requests)) == (len(ROWS), len(ROWS))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their own trust store")
def test_untrusted_certificate_is_rejected(monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    command += " -keyout key.pem -out cert.pem -subj /CN=a"
    subprocess.check_call([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    secure = ScriptedServer(tls)
    with pytest.raises(strop.StropError, match="certificate"):
        evaluate_prompt_on_server(secure, ROWS[:1])
    assert not secure.requests
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    assert evaluate_prompt_on_server(secure).score == 1
    secure.close()


def test_redirect_is_not_followed(server):
    other = ScriptedServer()
    server.intercept = lambda body: build_error_response(
        307, Location=f"{other.url}/chat/completions"
    )
    with pytest.raises(strop.StropError, match="307"):
        evaluate_prompt_on_server(server)
    other.close()
    assert not other.requests
