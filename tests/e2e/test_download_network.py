"""Downloads through an office's network: its own certificates, a proxy, and servers that are busy.

Each test runs for a hub model and for a Vosk archive.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from types import SimpleNamespace

import pytest

from tests.e2e import test_hub
from tests.support.faults import mounted
from tests.support.mock_hub import MockHub, Storage, tiny_checkpoint
from tests.support.proxy import Proxy

TRUST = ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]
BUNDLES = {
    "Debian": "ssl/certs/ca-certificates.crt",
    "Fedora": "pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "CentOS": "pki/tls/certs/ca-bundle.crt",
    "SUSE": "ssl/ca-bundle.pem",
}
AT_ONCE = {"Retry-After": 0}


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """An authority, its certificates for loopback and for another host, and a hashed folder."""
    folder = tmp_path_factory.mktemp("office")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signed = f"{new} -CA trusted/ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    (folder / "trusted").mkdir()
    for command in (
        f"{new} -subj /CN=office -keyout ca.key -out trusted/ca.pem",
        f"{new} -subj /CN=stranger -keyout stranger.key -out stranger.pem",
        f"{signed} -subj /CN=a -addext subjectAltName=IP:127.0.0.1 -keyout own.key -out own.pem",
        f"{signed} -subj /CN=b -addext subjectAltName=DNS:b.test -keyout other.key -out other.pem",
        "rehash trusted",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(params=["hub", "vosk"])
def publish(request, parley, tmp_path, monkeypatch):
    """Starts the servers of a model, with TLS if there is a certificate."""
    for name in [*TRUST, *(name for name in os.environ if name.lower().endswith("_proxy"))]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PARLEY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))

    def start(certificate=None):
        large = stack.enter_context(Storage(certificate=certificate))
        if request.param == "hub":
            name, files = "acme/tiny", tiny_checkpoint()
            first = stack.enter_context(MockHub(large, certificate))
            first.publish(name, files)
        else:
            name, files, first = test_hub.NAME, test_hub.model_files(), large
            large.files[test_hub.PATH] = test_hub.zipped(files)
        for variable in ("HF_ENDPOINT", "PARLEY_VOSK_URL"):
            monkeypatch.setenv(variable, first.url)

        def pull(**options):
            done = parley("pull", name, **options)
            assert done.returncode or test_hub.files_in(done.stdout) == files
            return done.stderr

        return SimpleNamespace(name=name, first=first, large=large, pull=pull)

    with contextlib.ExitStack() as stack:
        yield start


def first_wait(parley, *args):
    """The line that announces a wait, which Ctrl-C must end."""
    with subprocess.Popen([parley, *map(str, args)], stderr=subprocess.PIPE, text=True) as program:
        line = next((line for line in program.stderr if "trying again" in line), "")
        program.send_signal(signal.SIGINT)
        assert program.wait(60) == -signal.SIGINT
    return line


@pytest.mark.parametrize("variable", TRUST)
def test_each_variable_adds_an_authority(publish, office, variable):
    site = publish(office / "own")
    error = site.pull(status=1)
    assert "system's store, or set SSL_CERT_FILE" in error
    assert "trying again" not in error
    others = dict.fromkeys(TRUST, office / "stranger.pem")
    site.pull(status=1, env=others)
    folders = f"{office}:{office}/trusted"
    own = folders if variable == "SSL_CERT_DIR" else office / "trusted/ca.pem"
    site.pull(env=others | {variable: own})


@pytest.mark.parametrize("system", BUNDLES)
def test_the_systems_store_is_trusted(publish, office, tmp_path, system):
    site = publish(office / "own")
    bundle = tmp_path / "etc" / BUNDLES[system]
    bundle.parent.mkdir(parents=True)
    shutil.copy(office / "trusted/ca.pem", bundle)
    under = mounted(tmp_path / "etc", "/etc")
    replaced = site.pull(under=under, env={"SSL_CERT_FILE": office / "stranger.pem"}, status=1)
    assert "unset that variable" in replaced
    site.pull(under=under, env={"CURL_CA_BUNDLE": office / "stranger.pem"})


def test_a_bad_variable_is_named_where_it_matters(publish, office, tmp_path):
    site = publish(office / "own")
    shutil.copy(office / "trusted/ca.pem", tmp_path)
    env = {"CURL_CA_BUNDLE": tmp_path / "gone.pem", "SSL_CERT_DIR": tmp_path}
    error = site.pull(env=env, status=1)
    assert f"CURL_CA_BUNDLE names {tmp_path}/gone.pem" in error
    assert "openssl rehash" in error
    site.pull(env=env | {"REQUESTS_CA_BUNDLE": office / "trusted"})


def test_a_trusted_authority_does_not_excuse_another_hosts_name(publish, office):
    site = publish(office / "other")
    assert "subject name" in site.pull(env={"SSL_CERT_FILE": office / "trusted/ca.pem"}, status=1)
    assert site.first.requests == []


@pytest.mark.parametrize("tls", [False, True])
def test_a_proxy_carries_every_request(publish, office, tls):
    site = publish(office / "own")
    with Proxy(site.first, site.large, certificate=office / "own" if tls else None) as proxy:
        proxy.login = "anna:s3cret"

        def through(login):
            address = proxy.url.replace("//", f"//{login}@")
            return {"HTTPS_PROXY": address, "CURL_CA_BUNDLE": office / "trusted/ca.pem"}

        error = site.pull(env=through("anna:s3cret2"), status=1)
        assert "the proxy answers HTTP 407; set https_proxy" in error
        assert "s3cret" not in error
        allowed, proxy.allowed = proxy.allowed, {}
        assert "the proxy answers HTTP 403" in site.pull(env=through(proxy.login), status=1)
        proxy.allowed, proxy.failures, proxy.tunnels = allowed, [(502, AT_ONCE)], []
        assert "the proxy answers HTTP 502; trying again" in site.pull(env=through(proxy.login))
        assert len(proxy.tunnels) == sum(len(s.requests) for s in {site.first, site.large})


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_every_request_is_retried(publish, status):
    site = publish()
    busy = (status, AT_ONCE)
    site.large.failures = [busy]
    site.first.failures = [busy, busy, None] * 20
    log = site.pull()
    requests = len(site.first.requests)
    assert log.count(f"HTTP {status}; trying again in 0 s") >= requests * 2 // 3 > 0


@pytest.mark.parametrize(("retries", "requests"), [("", 6), ("0", 1), ("2", 3)])
def test_retries_are_bounded(publish, retries, requests):
    site = publish()
    site.first.failures = [(503, AT_ONCE)] * 10
    error = site.pull(env={"PARLEY_DOWNLOAD_RETRIES": retries}, status=1)
    assert "HTTP 503; check the network" in error
    assert len(site.first.requests) == requests


def test_a_bad_count_of_retries_is_refused(publish):
    site = publish()
    for count in ("-1", "101", "many"):
        assert "from 0 to 100" in site.pull(env={"PARLEY_DOWNLOAD_RETRIES": count}, status=1)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 501])
def test_a_lasting_failure_is_not_retried(publish, status):
    site = publish()
    site.first.failures = [(status, AT_ONCE)]
    site.pull(status=1)
    assert len(site.first.requests) == 1


def test_retries_resume_and_start_counting_again_after_progress(publish):
    site = publish()
    size = max(map(len, site.large.files.values()))
    site.large.drop_after = 12_000
    site.large.failures = [None, (503, AT_ONCE)] * 200
    assert "retry 2" not in site.pull()
    assert site.large.starts == list(range(0, size, 12_000))


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (503, {}, 1),
        (503, {"Retry-After": 120}, 120),
        (503, {"Retry-After": "soon"}, 1),
        (503, {"Retry-After": -5}, 1),
        (429, {"RateLimit": '"api";r=0;t=55', "Retry-After": 7}, 56),
        (429, {"RateLimit": '"pages"; r=9; t=200, "api"; r=0; t=30'}, 31),
        (429, {"RateLimit": '"api";r=3;t=55', "Retry-After": 7}, 7),
        (503, {"RateLimit": '"api";r=0;t=55'}, 1),
        (
            429,
            {
                "Date": "Wed, 21 Oct 2015 07:28:00 GMT",
                "Retry-After": "Wed, 21 Oct 2015 07:29:30 GMT",
            },
            90,
        ),
    ],
)
def test_the_server_says_how_long_to_wait(parley, publish, status, headers, wait):
    site = publish()
    site.first.failures = [(status, headers)] * 6
    line = first_wait(parley, "pull", site.name)
    assert f"HTTP {status}; trying again in {wait} s (retry 1 of 5)" in line


def test_a_long_wait_is_left_to_the_user(publish):
    site = publish()
    site.first.failures = [(429, {"Retry-After": 3600})]
    assert "asks to wait 3600 s" in site.pull(status=1)


@pytest.mark.parametrize("command", ["transcribe", "serve"])
def test_ctrl_c_ends_the_wait_of_other_commands(parley, publish, sample, command):
    site = publish()
    site.first.failures = [(503, {"Retry-After": 300})]
    rest = ["--live", sample.path] if command == "transcribe" else []
    assert "in 300 s" in first_wait(parley, command, "--model", site.name, *rest)


def test_a_broken_network_is_retried_unless_the_model_is_cached(parley, publish, monkeypatch):
    site = publish()
    site.large.drop_at = 1000
    assert "trying again in 1 s" in first_wait(parley, "pull", site.name)
    site.large.drop_at = None
    site.pull()
    assert site.large.starts[-1] == 1000
    site.first.failures = [(503, {})]
    assert "trying again" not in site.pull()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for variable in ("HF_ENDPOINT", "PARLEY_VOSK_URL"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "trying again" not in site.pull()
        assert "trying again in 1 s" in first_wait(parley, "pull", site.name + "-2")
