"""Where a key may go, and what is said of certificates and proxies. Every peer is a stand-in."""

import os
import shutil
import ssl
import subprocess
import sys

import pytest

from credax.errors import CredaxError
from credax.lm import Sampling
from credax.lm.remote import RemoteAgent
from credax.lm.remote.connection import Address
from tests.lm import standin
from tests.lm.standin import Response, StandIn, completion, numbered, question, remote, status

# Only a proxy is ever asked for this name, which is reserved and belongs to no host.
ELSEWHERE = "http://models.invalid/api"


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def other():
    with StandIn() as running:
        yield running


def reply(agent):
    return agent.generate(numbered(1), Sampling())[0]


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
def test_nothing_follows_a_redirect_to_another_origin(server, other, monkeypatch, code):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "api-key: gateway-key")
    other.routes["/v1/moved"] = lambda body: completion("Moved")
    server.answer = lambda body: Response({}, code, {"Location": f"{other.url}/moved?token=1"})
    with pytest.raises(CredaxError, match=f"redirects to {other.url}/moved. Nothing was sent"):
        reply(remote(server, api_key_env="OPENAI_API_KEY"))
    assert server.calls[0].headers["api-key"] == "gateway-key" and not other.calls


def test_openais_key_is_taken_unasked_only_for_openai_over_https():
    """An address alone connects to nothing."""
    urls = ["https://api.openai.com/v1", "http://api.openai.com/v1", ELSEWHERE]
    assert [Address(url, None).api_key_env for url in urls] == ["OPENAI_API_KEY", None, None]


def test_a_redirect_within_the_server_is_followed(server):
    server.routes["/v2/chat"] = lambda body: completion(f"Moved {question(body)}")
    server.answer = lambda body: Response({}, 307, {"Location": "/v2/chat"})
    assert reply(remote(server)).text == "Moved 0"


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_no_proxy_is_on_the_way_to_this_machine(server, other, monkeypatch, variable):
    monkeypatch.setenv(variable, other.origin)
    assert reply(remote(server)).text == "The answer is 4."
    assert not other.calls


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST.", "a.localhost", "127.1", "[::1]", "[::ffff:127.0.0.1]", "0"]
)
def test_this_machine_is_known_in_each_of_its_spellings(other, monkeypatch, host):
    monkeypatch.setenv("HTTP_PROXY", other.origin)
    assert "proxy" not in str(Address(f"http://{host}:8000/v1", None))
    assert "proxy" in str(Address("http://localhost.invalid:8000/v1", None))


def test_a_proxy_serves_other_hosts_and_is_named_in_its_faults(monkeypatch):
    agent = RemoteAgent("far", "m", ELSEWHERE, retries=0)
    with StandIn(routes={f"{ELSEWHERE}/chat/completions": lambda b: completion("Hi")}) as proxy:
        address = proxy.origin.removeprefix("http://")
        monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@{address}")
        assert reply(agent).text == "Hi"
        proxy.faults += [status(502, "no route"), status(407)]
        assert f"through the proxy {address} answered 502: no route" in reply(agent).reason
        with pytest.raises(CredaxError, match="Give the proxy its login"):
            reply(agent)
    with pytest.raises(CredaxError, match=f"cannot connect to {ELSEWHERE} through the proxy 127"):
        reply(RemoteAgent("far", "m", ELSEWHERE, retries=0))


@pytest.mark.parametrize("scheme", ["socks5", "ftp"])
def test_a_proxy_that_cannot_be_used_is_named(other, monkeypatch, scheme):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", other.origin.replace("http", scheme))
    with pytest.raises(CredaxError, match=r"cannot use the proxy.*ALL_PROXY"):
        reply(RemoteAgent("far", "m", ELSEWHERE, retries=0))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_an_untrusted_certificate_is_named_and_can_be_trusted(tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
        "-keyout key -out certificate -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with StandIn(tls=tls) as server:
        with pytest.raises(CredaxError, match=r"certificate of .* is not trusted.*SSL_CERT_FILE"):
            reply(remote(server, retries=5))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
        assert reply(remote(server)).text == "The answer is 4."
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "key"))
        with pytest.raises(CredaxError, match="cannot load the certificates in SSL_CERT_FILE"):
            reply(remote(server))


def test_https_to_a_server_that_speaks_http_is_named(server):
    with pytest.raises(CredaxError, match=r"cannot connect .* by https"):
        reply(RemoteAgent("far", "m", server.url.replace("http", "https"), retries=0))


def test_azures_version_stays_in_the_query_and_nothing_else_may(server):
    server.routes["/d/chat/completions?api-version=2024-10-21"] = lambda body: completion("Hi")
    assert reply(RemoteAgent("far", "m", f"{server.origin}/d?api-version=2024-10-21")).text == "Hi"
    with pytest.raises(CredaxError, match="no login or query"):
        RemoteAgent("far", "m", f"{server.origin}/d?api-version=1&key=secret")


def test_a_reply_that_never_ends_is_left_at_the_limit_and_not_asked_for_again(server):
    server.answer = lambda body: standin.ENDLESS if question(body) == "0" else "Yes"
    endless, sound = remote(server, retries=5).generate(numbered(2), Sampling())
    assert "limit of 16 MB" in endless.reason and sound.text == "Yes"
    assert [question(call.body) for call in server.calls].count("0") == 1
