"""A mock Hub on loopback, which answers the requests that the real client makes."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_mock"
API_ROUTE = re.compile(r"/api/(models|spaces)/([^/]+/[^/]+)(?:/(\w+))?(?:/([^/]+))?")
FILE_ROUTE = re.compile(r"/(spaces/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
LFS_SUFFIXES = (".safetensors", ".gif")


def compute_sha1(content):
    return hashlib.sha1(content).hexdigest()


@dataclass
class MockRepo:
    settings: dict
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)

    @property
    def files(self):
        return self.commits[self.refs["main"]]

    def commit(self, files):
        self.refs["main"] = compute_sha1(f"{id(self)} {len(self.commits)}".encode())
        self.commits[self.refs["main"]] = files
        return self.refs["main"]


class MockHubServer(ThreadingHTTPServer):
    """`injected_errors` maps "card", "blob", an action or a file name's suffix to an error message.

    With `requires_lfs`, binary files must be uploaded by Git LFS. Xet is not supported, so disable
    it then. A request whose path contains `stalled_path` is accepted and never answered.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.downloads, self.injected_errors, self.blobs = {}, [], {}, {}
        self.requires_lfs, self.has_paid_plan = False, False
        self.stalled_path, self.stopped = None, Event()
        Thread(target=self.serve_forever, daemon=True).start()

    def add_repo(self, name, files, repo_type="models", **settings):
        repo = self.repos[repo_type, name] = MockRepo(settings)
        repo.commit(files)
        return repo

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class HubRequestHandler(BaseHTTPRequestHandler):
    """Each route returns a status, a body, and optionally headers."""

    def log_message(self, *_):
        pass

    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.stalled_path and self.server.stalled_path in self.path:
            self.server.stopped.wait()
            return
        self.is_authenticated = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status, content, headers = (*self.dispatch(unquote(urlsplit(self.path).path)), {})[:3]
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def dispatch(self, path):
        if path == "/api/validate-yaml":
            message = self.server.injected_errors.get("card")
            return (400, {"errors": [{"message": message}]}) if message else (200, {})
        if self.command == "PUT":
            return self.store_blob(path.removeprefix("/blobs/"))
        if not self.is_authenticated and (self.command == "POST" or "whoami" in path):
            return 401, {"error": "Invalid username or password."}
        if "whoami" in path:
            return 200, {"name": "me", "auth": {"accessToken": {"role": "write"}}}
        if path == "/api/repos/create":
            return self.create_repo(json.loads(self.body))
        if path.endswith("/info/lfs/objects/batch"):
            return 200, {
                "objects": list(map(self.add_upload_url, json.loads(self.body)["objects"]))
            }
        if match := FILE_ROUTE.fullmatch(path):
            repo_type = "spaces" if match[1] else "models"
            return self.handle_repo_action(repo_type, match[2], "resolve", match[3], match[4])
        match = API_ROUTE.fullmatch(path.rstrip("/"))
        return self.handle_repo_action(*match.groups()) if match else (404, {})

    def add_upload_url(self, blob):
        return blob | {"actions": {"upload": {"href": f"{self.server.url}/blobs/{blob['oid']}"}}}

    def store_blob(self, oid):
        if message := self.server.injected_errors.get("blob"):
            return 403, {"error": message}
        assert hashlib.sha256(self.body).hexdigest() == oid
        self.server.blobs[oid] = self.body
        return 200, {}

    def create_repo(self, request):
        repo_type = f"{request.get('type') or 'model'}s"
        name = f"{request['organization']}/{request['name']}"
        prefix = "spaces/" if repo_type == "spaces" else ""
        response = {"url": f"{self.server.url}/{prefix}{name}"}
        if (repo_type, name) in self.server.repos:
            return 409, response
        if request.get("hardware") == "cpu-basic" and not self.server.has_paid_plan:
            return 402, {"error": "Payment required"}
        private = request.get("private") or request.get("visibility") == "private"
        settings = {key: request.get(key) for key in ("hardware", "sdk")}
        self.server.add_repo(name, {}, repo_type, private=private, **settings)
        return 200, response

    def handle_repo_action(self, repo_type, name, action, revision, file_name=None):
        repo = self.server.repos.get((repo_type, name))
        if repo is None or (repo.settings.get("private") and not self.is_authenticated):
            return (
                (404, {}, {"X-Error-Code": "RepoNotFound"}) if self.is_authenticated else (401, {})
            )
        commit = repo.refs.get(revision or "main", revision)
        if commit not in repo.commits:
            return 404, {}, {"X-Error-Code": "RevisionNotFound"}
        files = repo.commits[commit]
        for suffix, message in self.server.injected_errors.items():
            if (file_name or action or "").endswith(suffix):
                return 403, {"error": message}
        match action:
            case "runtime":
                hardware = {"current": None, "requested": repo.settings.get("hardware")}
                return 200, {"stage": "SLEEPING", "hardware": hardware}
            case "secrets":
                return 200, {key: {} for key in repo.settings.get("secrets", ())}
            case "resolve":
                self.server.downloads.append(file_name)
                content = files[file_name]
                return 200, content, {"X-Repo-Commit": commit, "ETag": f'"{compute_sha1(content)}"'}
            case "tree":
                return 200, [
                    {"type": "file", "path": path, "size": len(blob), "oid": compute_sha1(blob)}
                    for path, blob in files.items()
                ]
            case "refs":
                tags = [
                    {"name": ref, "ref": ref, "targetCommit": target}
                    for ref, target in repo.refs.items()
                    if ref != "main"
                ]
                return 200, {"branches": [], "converts": [], "tags": tags}
            case "preupload":
                return 200, {
                    "files": list(map(self.add_upload_mode, json.loads(self.body)["files"]))
                }
            case "commit":
                return self.apply_commit(repo, name, dict(files))
            case "tag":
                repo.refs[json.loads(self.body)["tag"]] = commit
        info = {"id": name, "sha": commit, "private": bool(repo.settings.get("private"))}
        if "visibility" in parse_qs(urlsplit(self.path).query).get("expand", ()):
            default = "private" if info["private"] else "public"
            info["visibility"] = repo.settings.get("visibility", default)
        return 200, info

    def add_upload_mode(self, file):
        uses_lfs = self.server.requires_lfs and file["path"].endswith(LFS_SUFFIXES)
        return file | {"uploadMode": "lfs" if uses_lfs else "regular", "shouldIgnore": False}

    def apply_commit(self, repo, name, files):
        for operation in map(json.loads, self.body.splitlines()):
            value = operation["value"]
            match operation["key"]:
                case "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile":
                    files[value["path"]] = self.server.blobs[value["oid"]]
                case "deletedFile":
                    del files[value["path"]]
        commit = repo.commit(files)
        return 200, {"commitUrl": f"{self.server.url}/{name}/commit/{commit}", "commitOid": commit}
