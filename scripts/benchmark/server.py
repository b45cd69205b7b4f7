"""Servers on loopback, for the remote cases."""

import atexit
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmark.inputs import FOLDER

CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; sendfile on;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{ listen 127.0.0.1:{port}; root {root}; autoindex on; }}
}}
"""


def start(command: Callable[[int], list[object]]) -> str:
    """Returns the URL of what `command` serves on the port that it is given. The server ends with this process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(list(map(str, command(port))))
    atexit.register(server.terminate)
    while server.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return f"http://127.0.0.1:{port}"
        time.sleep(0.01)
    raise RuntimeError("the server did not start")


def serve(root: Path) -> str:
    def nginx(port: int) -> list[object]:
        (FOLDER / "nginx.conf").write_text(CONFIG.format(port=port, root=root))
        return ["/usr/sbin/nginx", "-p", FOLDER, "-c", "nginx.conf", "-e", "stderr"]

    return start(nginx)


def serve_from_afar(root: Path) -> str:
    return start(lambda port: [sys.executable, "-m", "benchmark.far_server", root, port])
