"""Mocks of the Hub and of S3 on loopback, which behave as those services document."""

import base64
import hashlib
import hmac
import json
import os
import re
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from support.servers import on_loopback

Seen = namedtuple("Seen", "method path headers")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        raw_path, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.server.seen.append(Seen(self.command, raw_path, self.headers))
        with suppress(ConnectionError):
            if (fault := self.server.fault(self)) is None:
                return self.serve(raw_path)
            self.answer(*fault)

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer_with_range(self, path):
        size = path.stat().st_size
        if self.command == "HEAD":
            return self.answer(200, {"Content-Length": size})
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with path.open("rb") as file:
            body = os.pread(file.fileno(), last + 1 - first, first)
        self.answer(206, {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{size}", "ETag": '"1"'}, body)

    def log_message(self, *_):
        pass


def serving(handler, **state):
    """`fault(request)` may return the status, headers and body to answer with."""
    return on_loopback(handler, seen=[], fault=lambda request: None, **state)


class Cdn(Handler):
    def serve(self, path):
        is_for_this_range = self.query["range"] in ("", self.headers["Range"])
        if self.query["epoch"] != str(self.server.epoch) or not is_for_this_range:
            return self.answer(403)
        self.answer_with_range(Path(unquote(path[1:])))


class Hub(Handler):
    """A repository's commits are the folders hub/KIND/ORG/REPO/COMMIT. `revisions` has other names for them."""

    def serve(self, path):
        api = re.fullmatch(r"/api/(\w+/[^/]+/[^/]+)/(revision|tree)(?:/(.*))?", path)
        file = re.fullmatch(r"/((?:datasets/|spaces/|buckets/)?[^/]+/[^/]+)/(resolve)/(.*)", path)
        place, action, rest = (api or file).groups("")
        folder = Path("hub", place if place.count("/") == 2 else f"models/{place}")
        is_known = self.headers["Authorization"] == "Bearer secret"
        if not folder.exists() or (self.server.access == "private" and not is_known):
            return self.answer(401, {"X-Error-Code": "RepoNotFound", "X-Error-Message": "Invalid credentials"})
        if not place.startswith("buckets/"):
            revision, _, rest = rest.partition("/")
            folder /= self.server.revisions.get(unquote(revision), unquote(revision))
        if not (folder / unquote(rest)).exists():
            return self.answer(404, {"X-Error-Code": "EntryNotFound" if folder.exists() else "RevisionNotFound"})
        if action == "revision":
            return self.answer(200, {}, json.dumps({"sha": folder.name, "siblings": []}).encode())
        if action == "tree":
            return self.list(folder, folder / unquote(rest), path)
        if self.server.access == "gated" and not is_known:
            return self.answer(401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access is restricted"})
        target = folder / unquote(rest)
        if target.suffix == ".json":
            return self.answer_with_range(target)
        signed = f"{quote(str(target))}?epoch={self.server.cdn.epoch}&range={self.headers['Range'] or ''}"
        self.answer(302, {"Location": f"{self.server.cdn.url}/{signed}", "X-Xet-Hash": self.version_of(target)})

    @staticmethod
    def version_of(path):
        return hashlib.sha1(repr((path, path.stat().st_mtime_ns)).encode()).hexdigest()

    def list(self, root, folder, path):
        def describe(one):
            entry = {"type": "directory" if one.is_dir() else "file", "path": str(one.relative_to(root))}
            entry |= {"size": one.stat().st_size, "xetHash" if "buckets" in root.parts else "oid": self.version_of(one)}
            if one.is_file() and one.suffix != ".json" and one.stat().st_size < 1 << 28:
                entry["lfs"] = {"oid": self.server.hashes.setdefault(one, hashlib.sha256(one.read_bytes()).hexdigest())}
            return entry

        names, start = sorted(folder.iterdir()), int(self.query.get("cursor", 0))
        link = {"Link": f'<{self.server.url}{path}?cursor={start + 3}>; rel="next"'} if start + 3 < len(names) else {}
        self.answer(200, link, json.dumps([describe(one) for one in names[start : start + 3]]).encode())


@contextmanager
def mock_hub():
    state = {"access": "public", "revisions": {"main": "c1"}, "hashes": {}}
    with serving(Cdn, epoch=0) as cdn, serving(Hub, cdn=cdn, **state) as hub:
        yield hub


def s3_error(status, code, **headers):
    return status, headers, f"<Error><Code>{code}</Code><Message>As {code} has it</Message></Error>".encode()


class S3(Handler):
    """The bucket is the folder "bucket". `keys` has the secret and the token of each id, and `markers` the size
    of each key that has a folder's name."""

    def serve(self, path):
        if problem := self.check_signature(path):
            return self.answer(*problem)
        target = Path(unquote(path[1:]))
        if "list-type" in self.query:
            return self.list(target) if self.server.may_list else self.answer(*s3_error(403, "AccessDenied"))
        if self.server.markers.get(unquote(path).removeprefix("/bucket/")) == 0:
            return self.answer(416)
        if not target.is_file():
            return self.answer(*s3_error(404, "NoSuchKey") if self.server.may_list else s3_error(403, "AccessDenied"))
        self.answer_with_range(target)

    def check_signature(self, path):
        fields = re.fullmatch(
            r"\S+ Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)", self.headers["Authorization"] or ""
        )
        if not fields:
            return None if self.server.is_public else s3_error(403, "AccessDenied")
        key_id, scope, names, signature = fields.groups()
        if scope.split("/")[1] != self.server.region:
            return s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": self.server.region})
        if key_id not in self.server.keys:
            return s3_error(400, "ExpiredToken")
        secret, token = self.server.keys[key_id]
        query = "&".join(f"{key}={quote(value, safe='')}" for key, value in sorted(self.query.items()))
        headers = "".join(f"{name}:{self.headers[name]}\n" for name in names.split(";"))
        request = "\n".join(["GET", path, query, headers, names, self.headers["x-amz-content-sha256"]])
        summary = ["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
        key = f"AWS4{secret}".encode()
        for step in [*scope.split("/"), "\n".join(summary)]:
            key = hmac.digest(key, step.encode(), "sha256")
        is_right = key.hex() == signature and self.headers["x-amz-security-token"] == token
        return None if is_right else s3_error(403, "SignatureDoesNotMatch")

    def list(self, bucket):
        folder, token = bucket / self.query["prefix"], self.query.get("continuation-token", "++++MA==")
        names, start = sorted(folder.iterdir()) if folder.is_dir() else [], int(base64.b64decode(token[4:]))
        page = ""
        for one in names[start : start + 2]:
            key = escape(str(one.relative_to(bucket)))
            file = f"<Contents><Key>{key}</Key><Size>{one.stat().st_size}</Size></Contents>"
            if key in self.server.markers:
                page += f"<Contents><Key>{key}</Key><Size>{self.server.markers[key]}</Size></Contents>"
            page += f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>" if one.is_dir() else file
        if start + 2 < len(names):
            token = "++++" + base64.b64encode(b"%d" % (start + 2)).decode()
            page += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        self.answer(200, {}, f"<ListBucketResult>{page}</ListBucketResult>".encode())


def mock_s3():
    return serving(S3, region="us-east-1", keys={"id": ("s3cr3t/+", None)}, may_list=True, is_public=False, markers={})
