"""The results of the commands. Each has the same fields as its command's --json output."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound="Result")


class Result:
    """The base class of all results. Its repr shows only the length of a long list or dictionary."""

    def __repr__(self) -> str:
        shown = (f"{name}={brief(value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"


def brief(value: object) -> str:
    longest = 80
    if isinstance(value, list | dict) and (len(value) > 8 or len(repr(value)) > longest):
        return f"<{len(value)} item{'' if len(value) == 1 else 's'}>"
    text = repr(value)
    return text if len(text) <= 3 * longest else text[: 3 * longest] + "..."


def result_of(kind: type[Kind], report: dict[str, Any], **converted: object) -> Kind:
    known = {one.name for one in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in (report | converted).items() if name in known})


@dataclass(frozen=True, repr=False)
class Packed(Result):
    files: int
    shards: int
    bytes: int
    stored_bytes: int
    parity_bytes: int
    types: dict[str, dict[str, int]]
    bases: list[str]  # The packs and ordinary files that this pack stores differences from.
    left_out: list[str]
    pin: str  # A hash that identifies the pack. Pass it as the option `pin` to accept only this pack.


@dataclass(frozen=True, repr=False)
class Damage(Result):
    message: str
    tensors: list[str]
    files: list[str]
    repairable: bool


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """The result of `verify`. It is truthy only if `ok`."""

    ok: bool
    repairable: bool
    damage: list[Damage]
    models: list[str]
    tensors: int
    bytes: int
    unchecked_tensors: int  # The number of tensors that were read but have no checksum.
    unchecked_files: list[str]
    skipped: list[dict[str, str]]
    bases: list[str]
    published_hashes: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True, repr=False)
class TensorDifference(Result):
    name: str
    change: str  # "added", "removed" or "changed"
    a: dict[str, Any] | None
    b: dict[str, Any] | None
    values: dict[str, float | None] | None = None
    not_compared: str | None = None


@dataclass(frozen=True, repr=False)
class Differences(Result):
    """The result of `diff`. It is truthy if the models differ."""

    equal: bool
    equal_tensors: int
    tensors: list[TensorDifference]
    metadata: list[dict[str, str | None]]
    not_compared: list[dict[str, str]]
    files: list[dict[str, Any]]
    modules: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return not self.equal


@dataclass(frozen=True, repr=False)
class Info(Result):
    format: str
    tensors: int
    parameters: int
    bytes: int
    stored_bytes: int
    files: list[dict[str, Any]]
    types: dict[str, dict[str, int]]
    integrity: dict[str, int]
    modules: list[dict[str, Any]]
    quantisation: str | None
    bases: list[str]
    base_files: list[dict[str, Any]]
    parity: int
    pin: str | None
    file_checks: int
    metadata: list[str]  # The metadata's keys, without their values.
    skipped: list[dict[str, str]]
    shrunk_files: list[str] = field(default_factory=list)
    error: str | None = None  # Why no model could be read, if the source is a pack that itself opened.


@dataclass(frozen=True, repr=False)
class TensorStatistics(Result):
    """The statistics of one tensor. A figure that does not apply is None."""

    name: str
    dtype: str
    shape: list[int]
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    zero_share: float | None = None
    nan: int | None = None
    inf: int | None = None
    first_nonfinite: list[int] | None = None
    histogram: list[int] | None = None
    unchecked: str | None = None  # Why the tensor could not be decoded, if it could not.


@dataclass(frozen=True, repr=False)
class Statistics(Result):
    """The result of `stats`. Each integer field is a number of tensors."""

    clean: int
    with_nan: int
    with_inf_only: int
    unchecked: int
    tensors: list[TensorStatistics]
    # Set to the quantisation scheme if the figures describe quantised values and scales instead of weights.
    codes_of: str | None = None


@dataclass(frozen=True, repr=False)
class Extracted(Result):
    """The result of `extract`. It is falsy if `keep_going` has left something out."""

    destination: str
    losses: list[str]

    def __bool__(self) -> bool:
        return not self.losses


@dataclass(frozen=True, repr=False)
class Converted(Result):
    """The result of `convert`. It is falsy if `keep_going` has left tensors out, or let them overflow."""

    destination: str
    format: str
    tensors: int
    metadata_left_out: list[str]
    tensors_left_out: list[str]
    overflowed: list[str]

    def __bool__(self) -> bool:
        return not self.tensors_left_out and not self.overflowed


@dataclass(frozen=True, repr=False)
class Shrunk(Result):
    store: str
    dry_run: bool
    room_needed: int
    folders: list[str]
    disk_bytes_before: int
    disk_bytes_after: int
    files: list[dict[str, Any]]
    small_files: int
    shrunk_already: int
    relinked: list[str]
    left_alone: list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Restored(Result):
    files: list[dict[str, Any]]
    folders: list[str]
    left_alone: list[dict[str, Any]]
