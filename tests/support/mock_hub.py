"""A Hugging Face hub on loopback. Like the real one, it keeps large files on another server."""

import hashlib
import json
import random
from urllib.parse import unquote

from tests.support.file_server import FileServer, Handler


def tiny_checkpoint(seed=0):
    """The files of a language model that is sound, but for its weights."""
    sizes = ["vocab_size", "hidden_size", "intermediate_size", "head_dim"]
    sizes += ["max_position_embeddings", "num_attention_heads", "num_hidden_layers"]
    tokenizer = {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}
    return {
        "config.json": json.dumps({"model_type": "llama"} | dict.fromkeys(sizes, 32)).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "chat_template.jinja": b"",
        "model.safetensors": random.Random(seed).randbytes(1_200_000),
    }


class _HubHandler(Handler):
    def refuse(self, status, code):
        self.answer(status, {"X-Error-Code": code, "Content-Length": 0})

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server
        path = self.path.partition("?")[0]
        path = self.path = hub.aliases.get(path, path)
        if self.headers.get("Authorization") == "Bearer hf_stale":
            message = "Invalid credentials in Authorization header"
            return self.answer(401, {"X-Error-Message": message, "Content-Length": 0})
        if path.startswith("/api/models/"):
            return self.listing(*path.removeprefix("/api/models/").split("/revision/"))
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            return self.refuse(401, "GatedRepo")
        if path not in hub.described:
            return self.refuse(404, "EntryNotFound")
        headers = hub.described[path]
        if "Location" in headers:
            return self.answer(302, headers | {"Content-Length": 0})
        if self.command == "HEAD":
            return self.answer(200, headers | {"Content-Length": len(hub.files[path])})
        return super().do_GET()

    def listing(self, name, revision):
        if name not in self.server.listings:
            return self.refuse(401, "RepoNotFound")
        listing = self.server.listings[name].get(unquote(revision))
        if listing is None:
            return self.refuse(404, "RevisionNotFound")
        body = listing if isinstance(listing, bytes) else json.dumps(listing).encode()
        self.answer(200, {"Content-Length": len(body)})
        self.wfile.write(body)


Storage = FileServer


class MockHub(FileServer):
    def __init__(self, storage, certificate=None):
        super().__init__(_HubHandler, certificate)
        self.storage = storage
        self.listings = {}  # by repository, then by revision
        self.described = {}  # the headers of each file's address
        self.aliases = {}  # those addresses, by the same with a branch in place of the commit
        self.token = None  # if set, the files are gated

    def publish(self, name, files, revision="main"):
        """Returns the commit."""
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        listing = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        self.listings.setdefault(name, {}).update({revision: listing, commit: listing})
        for file, data in files.items():
            path = f"/{name}/resolve/{commit}/{file}"
            if file.endswith(".safetensors"):
                checksum = hashlib.sha256(data).hexdigest()
                self.storage.files[f"/{checksum}"] = data
                headers = {
                    "Location": f"{self.storage.url}/{checksum}",
                    "X-Linked-Etag": f'"{checksum}"',
                    "X-Linked-Size": len(data),
                }
            else:
                self.files[path] = data
                checksum = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
                headers = {"ETag": f'"{checksum}"'}
            self.described[path] = headers | {"X-Repo-Commit": commit}
            self.aliases[f"/{name}/resolve/{revision}/{file}"] = path
        return commit
