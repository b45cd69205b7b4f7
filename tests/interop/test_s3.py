"""Against SeaweedFS, with signatures enforced."""

import json
import subprocess
from pathlib import Path

import botocore.session
import pytest
from botocore.config import Config
from support.checkpoints import write_dcp, write_zero
from support.models import served, weights, write_safetensors, write_sbgli1, write_sharded
from support.packs import files_of
from support.servers import free_ports, is_listening
from support.tool import refusal, report, run, tensors_of, wait_until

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


def test_a_set_under_an_awkward_prefix(mount, upload):
    folder = write_sharded("run 1/a+b=ü", weights())
    tree = mount(upload(folder))
    assert tree.tensors() == served(weights()) and files_of(tree / "files") == files_of(folder)
    collection = mount("s3://models/run 1", "collection")
    assert (collection / "a+b=ü/model.safetensors.index.json/index.json").read_bytes() == (
        tree / "index.json"
    ).read_bytes()


def test_a_run_of_distributed_checkpoints(mount, upload):
    upload(write_dcp("run/step-1", weights(), (2, 2)))
    upload(write_zero("run/zero", [weights()], 3))
    Path("run/zero/global_step7").rename("uploaded")
    upload(Path("run/zero"))
    assert tensors_of("s3://models/run/step-1") == tensors_of("s3://models/run/zero") == served(weights())
    assert tensors_of(mount("s3://models/run", "collection") / "step-1/views/model") == served(weights())


def test_shards_are_found_in_a_listing_of_several_pages(upload):
    folder = write_sbgli1("paged", weights(1))
    for number in range(1001):
        (folder / f"filler{number}").write_text("x")
    assert tensors_of(upload(folder) + "/manifest.bin") == served(weights(1))


def test_a_wrong_secret_is_refused_and_not_shown(upload, monkeypatch):
    url = upload(write_sharded("private", weights(1)))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    line = refusal("ls", f"{url}/model.safetensors.index.json")
    assert "403" in line and "AWS_SECRET_ACCESS_KEY" in line and "hunter2" not in line


def test_a_difference_finds_its_base_in_the_bucket(upload):
    Path("family").mkdir()
    base = weights(2, 300, 300)
    tuned = {name: array * 1.001 for name, array in base.items()}
    run("pack", write_safetensors("base", base), "family/base.tmpack")
    summary = report("pack", write_safetensors("tuned", tuned), "family/tuned.tmpack", "--base", "family/base.tmpack")
    assert summary["bases"] == ["family/base.tmpack"]
    Path("family/base.tmpack").rename("family/renamed.tmpack")
    upload(Path("family"))
    assert tensors_of("s3://models/family/tuned.tmpack") == served(tuned)
