import json
import os
import signal
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from support.models import served, weights, write_safetensors, write_sbgli1, write_sharded
from support.services import mock_s3, s3_error
from support.tool import TOOL, refusal, run, tensors_of, wait_until

ARRAYS = weights()
LARGE = weights(3, 1500, 1000)
KEYS = "aws_access_key_id = id\naws_secret_access_key = s3cr3t/+\n"


@pytest.fixture
def s3(monkeypatch):
    os.makedirs("bucket")
    os.makedirs("home/.aws")
    write_safetensors("bucket/m", ARRAYS)
    Path("home/.aws/credentials").write_text(f"[default]\n{KEYS}")
    with mock_s3() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def test_a_bucket_is_followed_to_its_region_and_listed_by_pages(s3):
    s3.region = "eu-north-1"
    write_sbgli1("bucket/a+b &c", ARRAYS)
    assert tensors_of("s3://bucket/a+b &c") == served(ARRAYS)


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [(400, "ExpiredToken", "renew"), (403, "RequestTimeTooSkewed", "clock"), (403, "InvalidObjectState", "restore")],
)
def test_the_cause_is_passed_on(s3, status, code, remedy):
    s3.fault = lambda request: s3_error(status, code)
    assert code in (message := refusal("ls", "s3://bucket/m")) and remedy in message


def test_a_timeout_is_retried(s3):
    left = [s3_error(400, "RequestTimeout"), s3_error(503, "SlowDown")]
    s3.fault = lambda request: left.pop() if left else None
    assert tensors_of("s3://bucket/m") == served(ARRAYS) and not left


@pytest.mark.parametrize("code", ["AccessDenied", "InvalidObjectState"])
def test_a_key_that_is_withheld_is_not_absent(s3, code):
    write_safetensors(write_sharded("bucket/set", ARRAYS) / "model.safetensors", weights(1))
    s3.fault = lambda request: s3_error(403, code) if request.path.endswith("index.json") else None
    assert code in refusal("ls", "s3://bucket/set")


def test_standard_names_need_no_listing(s3):
    write_sharded("bucket/set", ARRAYS)
    s3.may_list = False
    assert tensors_of("s3://bucket/set") == tensors_of("s3://bucket/set/") == served(ARRAYS)
    assert "AccessDenied" in refusal("ls", "s3://bucket/nothing")
    assert "cannot be listed" in run("extract", "s3://bucket/set", "files", "out").stderr


def test_a_key_with_a_folders_name_does_not_hide_it(s3):
    write_sharded("bucket/set", ARRAYS)
    inner = write_sharded("bucket/set/vae", weights(1))
    s3.markers["set/vae"] = 0
    run("extract", "s3://bucket/set", "files", "out")
    assert sorted(os.listdir("out/vae")) == sorted(os.listdir(inner))
    assert tensors_of("s3://bucket/set/vae") == served(weights(1))
    s3.markers["set/vae"] = 1
    assert "both a file and a folder" in refusal("pack", "s3://bucket/set", "p.tmpack")


def test_a_profile_has_the_keys_the_region_and_the_endpoint(s3, monkeypatch):
    s3.region, s3.keys = "eu-west-3", {"other": ("x", "token")}
    config = f"""# a comment
[profile  'work']
region: eu-west-3
s3 =
  region = nonsense
services = local
[services local]
s3 =
  endpoint_url = {s3.url}
"""
    Path("home/.aws/config").write_text(config)
    Path("keys").write_text("[work]\r\nAWS_ACCESS_KEY_ID=other\r\naws_secret_access_key=x\r\naws_session_token=token")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
    monkeypatch.setenv("AWS_PROFILE", "missing")
    assert 'no profile "missing"' in refusal("ls", "s3://bucket/m")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_PROFILE", "work")
    run("ls", "s3://bucket/m")
    assert all("/eu-west-3/" in seen.headers["Authorization"] for seen in s3.seen)


def test_a_public_bucket_and_what_is_not_read(s3, monkeypatch):
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    Path("home/.aws/config").write_text("[default]\nrole_arn = x")
    assert "export-credentials" in refusal("ls", "s3://bucket/m")
    s3.is_public = True
    run("ls", "s3://bucket/m")


@pytest.mark.parametrize("kind", ["file", "process", "process with an expiry"])
def test_a_mount_outlives_its_credentials(s3, mount, kind):
    def issue(number):
        s3.keys = (s3.keys if "expiry" in kind else {}) | {f"id{number}": ("secret", "token")}
        keys = {"Version": 1, "AccessKeyId": f"id{number}", "SecretAccessKey": "secret", "SessionToken": "token"}
        Path("keys.json").write_text(
            json.dumps(keys | ({"Expiration": "2020-01-01T00:00:00+01:00"} if "expiry" in kind else {}))
        )
        own = f"aws_access_key_id=id{number}\naws_secret_access_key=secret\naws_session_token=token"
        process = "credential_process = cat keys.json"
        Path("home/.aws/credentials").write_text(f"[default]\n{own if kind == 'file' else process}")

    write_safetensors("bucket/m", LARGE)
    issue(1)
    tree = mount("s3://bucket/m")
    issue(2)
    time.sleep(1 if "expiry" in kind else 0)
    assert tree.tensors() == served(LARGE) and "id2/" in s3.seen[-1].headers["Authorization"]


def test_a_credential_process_that_fails(s3):
    Path("home/.aws/credentials").write_text("[default]\ncredential_process = echo hunter2")
    assert "credential_process" in (message := refusal("ls", "s3://bucket/m")) and "hunter2" not in message


def test_a_slow_credential_process_is_announced_and_can_be_interrupted(s3, mount):
    keys = {"AccessKeyId": "id", "SecretAccessKey": "s3cr3t/+"}
    Path("helper").write_text(f"echo '{json.dumps(keys)}'")
    Path("home/.aws/credentials").write_text("[default]\ncredential_process = . ./helper")
    write_safetensors("bucket/m", LARGE)
    tree = mount("s3://bucket/m")
    s3.keys = {}
    Path("helper").write_text("touch started; exec sleep 1000")
    with subprocess.Popen(["cat", tree / "tensors/layer.1.weight"], stdout=subprocess.DEVNULL) as reader:
        wait_until(Path("started").exists)
        reader.kill()
    tree.unmount()
    with subprocess.Popen([TOOL, "ls", "s3://bucket/m"], stderr=subprocess.PIPE, start_new_session=True) as process:
        assert b"credential_process" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)


def test_its_own_authority(s3, server, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server.folder / "cert.pem", server.folder / "key.pem")
    s3.get_request = lambda: (context.wrap_socket((accepted := s3.socket.accept())[0], server_side=True), accepted[1])
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url.replace("http", "https"))
    assert "certificate" in refusal("ls", "s3://bucket/m")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(server.folder / "cert.pem"))
    run("ls", "s3://bucket/m")
