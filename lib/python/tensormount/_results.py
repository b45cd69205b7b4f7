"""What the commands report. The fields are those of their --json."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

Result = TypeVar("Result")


def result_of(kind: type[Result], report: dict[str, Any], **converted: object) -> Result:
    known = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in (report | converted).items() if name in known})


@dataclass(frozen=True)
class Packed:
    files: int
    shards: int
    bytes: int
    stored_bytes: int
    parity_bytes: int
    types: dict[str, dict[str, int]]
    bases: list[str]  # The packs and plain files that it cannot be read without.
    left_out: list[str]
    pin: str  # Its identity, for the option pin=.


@dataclass(frozen=True)
class Damage:
    message: str
    tensors: list[str]
    files: list[str]
    repairable: bool


@dataclass(frozen=True)
class Verification:
    """True only if it is `ok`."""

    ok: bool
    repairable: bool
    damage: list[Damage]
    models: list[str]
    tensors: int
    bytes: int
    unchecked_tensors: int  # They were read, but have no checksum.
    unchecked_files: list[str]
    skipped: list[dict[str, str]]
    bases: list[str]
    published_hashes: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class TensorDifference:
    name: str
    change: str  # "added", "removed" or "changed"
    a: dict[str, Any] | None
    b: dict[str, Any] | None
    values: dict[str, float | None] | None = None
    not_compared: str | None = None


@dataclass(frozen=True)
class Differences:
    """False only if the models are `equal`."""

    equal: bool
    equal_tensors: int
    tensors: list[TensorDifference]
    metadata: list[dict[str, str | None]]
    not_compared: list[dict[str, str]]
    files: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return not self.equal
