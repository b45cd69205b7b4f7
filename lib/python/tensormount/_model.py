"""A model as a mapping from names to tensors."""

import html
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tensormount import _native
from tensormount._errors import DamagedError, UnsupportedError, UsageError, warn
from tensormount._file import File
from tensormount._native import text_of
from tensormount._options import Location, option_lists, source_of
from tensormount._source import Source
from tensormount._tensor import Tensor


@dataclass(frozen=True)
class Skipped:
    """An item that is in the model's files, but is not served as a tensor."""

    name: str
    reason: str
    is_weight: bool  # The item is, or may be, one of the model's weights.
    is_lost: bool  # The item was skipped because of damage.


def numbered(names: list[str]) -> dict[str, int]:
    """Maps each name to its index. A repeated name gets the suffix ~2, ~3 and so on, as in a mount."""
    places = {name: index for index, name in enumerate(names)}
    if len(places) == len(names):
        return places
    result, repeats = dict[str, int](), Counter[str]()
    for index, name in enumerate(names):
        key = name
        while key in result or (key != name and key in places):
            repeats[name] += 1
            key = f"{name}~{repeats[name] + 1}"
        result[key] = index
    return result


def as_html(text: str) -> str:
    return html.escape(text if text.isprintable() else repr(text)[1:-1])


def table_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{as_html(cell)}</{tag}>' for cell in cells) + "</tr>"


class Model(Mapping[str, Tensor]):
    """A model, as `open` returns it. Iteration follows the order in which the model's files store the tensors."""

    def __init__(self, source: Source) -> None:
        self._name = source.name
        self._source: Source | None = source

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self._open_source,)

    def __repr__(self) -> str:
        return f"<tensormount.Model {self._name!r}>"

    def _repr_html_(self) -> str | None:
        """Returns an HTML table of the first tensors, which notebooks display."""
        if self._source is None:
            return None
        most_rows = 50
        rows = [table_row("th", ["Name", "Type", "Shape", "Bytes"])]
        for one in islice(self.values(), most_rows):
            rows.append(table_row("td", [one.name, one.stored_type, str(list(one.shape)), f"{one.stored_bytes:,}"]))
        if len(self) > most_rows:
            rows.append(table_row("td", [f"and {len(self) - most_rows:,} more", "", "", ""]))
        caption = as_html(f"{self._name}: {len(self):,} tensors in {self.format}")
        return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>{"".join(rows)}</table>'

    # Compare by identity. Mapping's own __eq__ compares values, which lazy tensors do not hold.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the model. Its files stay open until every tensor taken from it has been released too."""
        self._source = None

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Tensor:
        source, index = self._open_source, self._places[name]
        model = source.model()
        found = _native.tensor_at(model, index)[0]
        return Tensor(name, tuple(found.shape[: found.rank]), found.dtype.decode(), found.size, source, index)

    @cached_property
    def format(self) -> str:
        model = self._open_source.model()
        return str(_native.describe(model)[0].format.decode())

    @cached_property
    def metadata(self) -> dict[str, str]:
        """The model's metadata. Text values are unchanged, and structured values are JSON."""
        model = self._open_source.model()
        entries = [_native.metadata_at(model, index)[0] for index in range(_native.describe(model)[0].metadata_count)]
        keys = numbered([text_of(entry.key) for entry in entries])
        return {key: text_of(entries[index].value) for key, index in keys.items()}

    @cached_property
    def skipped(self) -> list[Skipped]:
        model = self._open_source.model()
        entries = [_native.skipped_at(model, index)[0] for index in range(_native.describe(model)[0].skipped_count)]
        return [
            Skipped(text_of(one.name), text_of(one.reason), bool(one.is_weight), bool(one.is_lost)) for one in entries
        ]

    @property
    def files(self) -> dict[str, File]:
        """The files of the opened pack or folder, by path. For an ordinary model file, only that model's files."""
        source = self._open_source
        return {path: File(path, one.size, one.version, source) for path, one in source.files().items()}

    @property
    def _open_source(self) -> Source:
        if self._source is None:
            raise UsageError(f"{self._name}: it has been closed; open it again")
        return self._source

    @cached_property
    def _places(self) -> dict[str, int]:
        model = self._open_source.model()
        count = _native.describe(model)[0].tensor_count
        return numbered([text_of(_native.tensor_at(model, index)[0].name) for index in range(count)])


def open_model(location: Location, options: tuple[str, ...], needs_every_weight: bool) -> Model:
    source = Source(source_of(location), options)
    model = Model(source)
    if model.skipped:
        gravest = max(model.skipped, key=lambda one: (one.is_lost, one.is_weight))
        message = f"{source.name}: {gravest.name!r} is skipped ({repr(gravest.reason)[1:-1]})"
        message += f", with {len(model.skipped) - 1} more" if len(model.skipped) > 1 else ""
        if needs_every_weight and gravest.is_weight:
            raise (DamagedError if gravest.is_lost else UnsupportedError)(f"{message}; tensormount.open reads the rest")
        warn(f"{message}; Model.skipped has the full list")
    return model


def open(source: Location, /, *lists: str, **options: object) -> Model:
    """Opens a model from any path or URL that the tensormount command accepts.

    Keyword arguments are the command's -o options. `lists` are whole -o strings, and are applied before the keywords.
    """
    return open_model(source, option_lists(options, lists), needs_every_weight=False)
