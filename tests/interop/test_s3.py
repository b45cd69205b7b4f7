from pathlib import Path

from support.checkpoints import write_dcp, write_zero
from support.models import served, weights, write_safetensors, write_sbgli1, write_sharded
from support.packs import files_of
from support.tool import refusal, report, run, tensors_of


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
