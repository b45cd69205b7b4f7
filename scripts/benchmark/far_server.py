"""usage: far_server FOLDER PORT    Serves ranges as a distant server would: late, and slowly on each connection."""

import asyncio
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

ROUND_TRIP = 0.05
RATE = 5e6
STEP = 1 << 18


async def answer(root: Path, request: str, writer: asyncio.StreamWriter) -> None:
    method, name = request.split()[:2]
    path = root / name.lstrip("/")
    if not path.is_file():
        links = "".join(f'<a href="{one.name}">.</a>' for one in path.glob("*"))
        head = f"{200 if links else 404} -\r\nContent-Type: text/html\r\nContent-Length: {len(links)}"
        return writer.write(f"HTTP/1.1 {head}\r\n\r\n{links if method == 'GET' else ''}".encode())
    size, wanted = path.stat().st_size, re.search(r"(?i)range: bytes=(\d+)-(\d*)", request)
    first, end = (int(wanted[1]), min(size, int(wanted[2] or size) + 1)) if wanted else (0, size)
    head = f"206 -\r\nContent-Range: bytes {first}-{end - 1}/{size}" if wanted else "200 -"
    writer.write(f'HTTP/1.1 {head}\r\nETag: "1"\r\nContent-Length: {end - first}\r\n\r\n'.encode())
    start = time.monotonic()
    with path.open("rb") as file:
        for offset in range(first, end if method == "GET" else first, STEP):
            count = min(STEP, end - offset)
            await asyncio.sleep(start + (offset + count - first) / RATE - time.monotonic())
            await asyncio.get_running_loop().sendfile(writer.transport, file, offset, count)


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, EOFError, RuntimeError):  # The client has gone.
        await asyncio.sleep(ROUND_TRIP)
        while request := await reader.readuntil(b"\r\n\r\n"):
            await asyncio.sleep(ROUND_TRIP)
            await answer(Path(sys.argv[1]), request.decode(), writer)
    writer.close()


async def main() -> None:
    await (await asyncio.start_server(converse, "127.0.0.1", int(sys.argv[2]), backlog=256)).serve_forever()


asyncio.run(main())
