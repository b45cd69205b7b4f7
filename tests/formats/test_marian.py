import gzip
import struct
from pathlib import Path

import pytest
from support.models import marian_bytes
from support.tool import cat, refusal, report, run, tensors_of

YAML = b"dim-emb: 4\n"
ITEMS = [
    (b"bias", 0x404, [1, 2], struct.pack("<2f", 1, 2)),
    (b"Wemb", 0x4101, [2, 3], b"abcdef" + struct.pack("<f", 63.5)),
    (b"ff_W", 0x4101, [2, 3], b"ghijkl" + struct.pack("<f", 0.25)),
    (b"up_Wemb_W", 0x10002, [1, 2], b"mnop" + struct.pack("<f", 1024)),
    (b"avx_W", 0x11001, [1, 1], b"q" + struct.pack("<f", float("nan"))),
    (b"special:model.yml", 0x101, [256], YAML),
]


def test_serves_elements_without_padding_and_indexes_their_multipliers():
    Path("m.gz").write_bytes(gzip.compress(marian_bytes(ITEMS)))
    assert tensors_of("m.gz")["ff_W"] == ("intgemm8", [2, 3], b"ghijkl")
    assert cat("m.gz", "metadata/special:model.yml") == YAML
    assert cat("m.gz", "index.tsv").decode().splitlines()[1:] == [
        "tensors/Wemb\tintgemm8\t2x3\t6\trow-major\t63.5",
        "tensors/avx_W\tintgemm8avx2\t1x1\t1\tcpu-specific\tnan",
        "tensors/bias\tF32\t1x2\t8\trow-major\t-",
        "tensors/ff_W\tintgemm8\t2x3\t6\ttransposed\t0.25",
        "tensors/up_Wemb_W\tintgemm16\t1x2\t4\ttransposed\t1024",
    ]
    indexed = report("ls", "m.gz", "ff_W")["tensors"][0]
    assert (indexed["multiplier"], indexed["order"], indexed["integrity"]) == (0.25, "transposed", "crc32")


def test_is_written_as_marian_writes_it():
    Path("m").write_bytes(marian_bytes(ITEMS))
    run("convert", "m", "again", "--to", "marian")
    assert Path("again").read_bytes() == marian_bytes(ITEMS)


def test_names_need_be_neither_utf8_nor_unique():
    Path("m").write_bytes(marian_bytes([(b"w\xff", 0x201, [1], b"a"), (b"w\xff", 0x201, [1], b"b")]))
    assert [(t["path"], t["name_hex"]) for t in report("ls", "m")["tensors"]] == [
        ("tensors/w%FF", "77ff"),
        ("tensors/w%FF~2", "77ff"),
    ]
    assert cat("m", "tensors/w%FF~2") == b"b"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (marian_bytes(ITEMS)[:-1], 'the file ends inside the data of "special:model.yml"'),
        (struct.pack("<QQ", 1, 1 << 60), "byte 16: the file ends inside the item headers"),
        (marian_bytes([(b"W", 0x404, [-1], b"")]), '"W" has a negative dimension'),
        (marian_bytes([(b"W", 0x404, [65], b"x")]), '"W" has 256 bytes, too few for 65 of F32'),
        (marian_bytes([(b"W", 0x4101, [256], b"x")]), "and a multiplier"),
        (struct.pack("<QQ100sQ132s", 2, 100, b"secret", 132, b""), "this Marian model is encrypted"),
        (gzip.compress(struct.pack("<6Q", 0xF11A48D5013417F5, 0, 0, 0, 0, 0)), "lexical shortlist"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"some notes about a model\n", "not a model in any format"),
    ],
    ids=range(10),
)
def test_explains_what_it_cannot_read(content, message):
    Path("m.bin").write_bytes(content)
    line = refusal("info", "m.bin")
    assert line.startswith("tensormount: m.bin: ") and message in line
