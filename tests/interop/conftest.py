"""SeaweedFS, with signatures enforced."""

import json
import subprocess

import botocore.session
import pytest
from botocore.config import Config
from support.servers import free_ports, is_listening
from support.tool import wait_until

KEYS = {"accessKey": "tests", "secretKey": "s3cr3t/+="}


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    identity = {"name": "tests", "credentials": [KEYS], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    roles = [f"-{role}.port{kind}" for role in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(roles))
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3.port.iceberg=0"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen([*command, *map("{}={}".format, roles, ports)], cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(lambda: is_listening(ports[0]))
        yield f"http://127.0.0.1:{ports[0]}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def upload(endpoint, monkeypatch, request):
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEYS["accessKey"], "SECRET_ACCESS_KEY": KEYS["secretKey"]}
    for name, value in (
        settings | {"ENDPOINT_URL_S3": endpoint, "REGION": "eu-west-1", "EC2_METADATA_DISABLED": "true"}
    ).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    config = Config(request_checksum_calculation="when_required", s3={"addressing_style": "path"})
    client = botocore.session.get_session().create_client("s3", "eu-west-1", endpoint_url=endpoint, config=config)
    if not client.list_buckets()["Buckets"]:
        client.create_bucket(Bucket="models")

    def upload_folder(folder):
        for path in folder.iterdir():
            client.put_object(Bucket="models", Key=str(path), Body=path.read_bytes())
        return f"s3://models/{folder}"

    return upload_folder
