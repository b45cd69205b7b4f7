"""The README's chart: a model's own file through each mount."""

from html import escape
from typing import Any

from benchmark.case import PLAIN_FUSE

WIDTH, LABELS, LONGEST_BAR, LINE = 720, 270, 370, 20
OURS, THEIRS = "#1f6feb", "#afb8c1"

Bar = tuple[str, float]


def panels(results: list[dict[str, Any]]) -> dict[str, list[Bar]]:
    def bars(case: str) -> list[Bar]:
        rows = [result for result in results if result["group"] == "loading" and result["case"] == case]
        peers = {name: rate for row in rows for name, rate in row["peers"].items()}
        plain = peers.pop(PLAIN_FUSE)
        return [("FUSE, uncompressed and unchecked", plain), ("tensormount", rows[0]["median"]), *peers.items()]

    reading = bars("read")
    reading.insert(1, ("tensormount -o direct_io", bars("read, mounted with -o direct_io")[1][1]))
    return {"First read of a BF16 model's file, by read()": reading, "The same by mmap": bars("mmap")}


def chart(results: list[dict[str, Any]], caption: str) -> str:
    shown = panels(results)
    scale = LONGEST_BAR / max(rate for bars in shown.values() for _, rate in bars)
    parts, y = [], 0
    for title, bars in shown.items():
        y += LINE + 6
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, rate in bars:
            y += LINE
            length, colour = round(rate * scale), OURS if name.startswith("tensormount") else THEIRS
            parts += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6}" y="{y}">{rate:.2f} GB/s</text>',
            ]
    y += LINE + 6
    parts.append(f'<text x="12" y="{y}" font-size="11">{escape(caption)}</text>')
    size = f'width="{WIDTH}" height="{y + 12}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([start, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
