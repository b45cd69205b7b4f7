"""Real servers on loopback."""

import os
import signal
import socket
import socketserver
import subprocess
import threading
from collections import namedtuple
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.tool import wait_until

Hit = namedtuple("Hit", "port path status bytes connection authorization")

# Files in the folder switch the faults: `busy` for 503s, and `expired` to change the token that the second port wants.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
  log_format hits '$server_port|$uri|$status|$body_bytes_sent|$connection|$http_authorization';
  map $uri $is_logged {{ /ping 0; default 1; }}
  access_log hits.log hits if=$is_logged;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  root www;
  server {{
    listen 127.0.0.1:{0};
    listen 127.0.0.1:{2} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    set $token old;
    if (-f $document_root/../expired) {{ set $token new; }}
    if (-f $document_root/../busy) {{ return 503; }}
    location /whole/ {{ max_ranges 0; alias www/; }}
    location /slow/ {{ limit_rate 2m; alias www/; }}
    location ~ ^/moved(/.*) {{ return 302 http://127.0.0.1:{1}$1?token=$token; }}
    location ~ ^/(api|org)/ {{
      if ($http_authorization != "Bearer secret") {{ return 401; }}
      rewrite ^/org/repo/resolve(/.*safetensors)$ http://127.0.0.1:{1}$1?token=$token redirect;
      rewrite ^/org/repo/resolve(/.*) $1 break;
    }}
  }}
  server {{
    listen 127.0.0.1:{1};
    set $token old;
    if (-f $document_root/../expired) {{ set $token new; }}
    if ($arg_token != $token) {{ return 403; }}
  }}
}}
"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Nginx:
    def __init__(self, folder):
        self.folder, self.root = Path(folder), Path(folder, "www")
        self.root.mkdir(parents=True)
        self.port, self.other_port, self.tls_port = ports = free_ports(3)
        self.url = f"http://127.0.0.1:{self.port}"
        (self.folder / "nginx.conf").write_text(NGINX.format(*ports))
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
        subject = "-subj /CN=tests -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            f"openssl req -x509 {key} {subject} -out cert.pem".split(), cwd=folder, check=True, capture_output=True
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen(["/usr/sbin/nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "error.log"])
        wait_until(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "error.log").read_text()

    def stop(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def take_hits(self):
        """By the server's own log, since the last call."""
        # nginx logs a request after it answers, but has one thread: once it answers this, the others are logged.
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("HEAD", "/ping")
            connection.getresponse()
        lines = (self.folder / "hits.log").read_text().splitlines()
        os.truncate(self.folder / "hits.log", 0)
        return [Hit(*(int(field) if field.isdigit() else field for field in line.split("|"))) for line in lines]


class ScriptedHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = Path(self.path[1:])
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        status = self.server.status_for(str(path), first) or (206 if path.is_file() else 404)
        if status != 206:
            return self.send_error(status)
        with path.open("rb") as file:
            body = os.pread(file.fileno(), last + 1 - first, first)
        self.send_response(206)
        self.send_header("Content-Length", len(body))
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{path.stat().st_size}")
        for name, value in self.server.validators.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def on_loopback(handler, **state):
    """An HTTP server that has its `url`, and `state`, as attributes."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(128)  # Beyond the default of 5, a client would wait a second to try again.
        vars(server).update(url=f"http://127.0.0.1:{server.server_port}", **state)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def scripted_server():
    """Serves ranges of the files in the working folder, with the faults that nginx cannot be told to have.

    `status_for(path, offset)` is called for each request and may return an error. `validators` are headers.
    """
    return on_loopback(ScriptedHandler, status_for=lambda path, offset: None, validators={"ETag": '"1"'})


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        def pass_on(source, sink, counted):
            with suppress(ConnectionError):
                while data := source.recv(1 << 16):
                    counted.append(len(data))
                    sink.sendall(data)
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)

        with socket.create_connection(("127.0.0.1", self.server.target)) as target:
            threading.Thread(target=pass_on, args=[self.request, target, []], daemon=True).start()
            pass_on(target, self.request, self.server.sent)


@contextmanager
def metered(url):
    """A way to another loopback server, with the sizes of all that it answers in `sent`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.socket.listen(128)
        relay.daemon_threads, relay.target, relay.sent = True, int(url.rpartition(":")[2]), []
        relay.url = f"http://127.0.0.1:{relay.server_address[1]}"
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            yield relay
        finally:
            relay.shutdown()
