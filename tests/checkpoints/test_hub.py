"""hf:// addresses, through the real client and a stand-in for the Hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.reading import locate
from tests.checkpoints.kept import EXPORT

MAIN, OLDER = "a" * 40, "b" * 40
COMMITS = {"main": MAIN, "v1": OLDER, MAIN: MAIN, OLDER: OLDER}

# The client reads its settings when it is imported, so it gets a process of its own.
OPEN = """
import json, sys
from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.reading import read_checkpoint

def answer(address):
    try:
        return read_checkpoint(address).step
    except UserError as error:
        return str(error)

print(json.dumps([answer(address) for address in sys.argv[1:]]))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content)

    def do_HEAD(self):
        repository, _, rest = self.path.partition("/resolve/")
        revision, _, name = rest.partition("/")
        self.server.asked.add(name)
        if repository not in ("/owner/tiny", "/owner/other"):
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        if revision not in COMMITS:
            return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if repository == "/owner/other":
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        content = (EXPORT / name).read_bytes()
        if COMMITS[revision] == OLDER:
            content = content.replace(b'"exported_step": 1500', b'"exported_step": 7')
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        return self.answer(200, content, {"X-Repo-Commit": COMMITS[revision], "ETag": tag})

    def answer(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        return content


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_models_come_from_the_hub_and_then_from_its_cache(hub, tmp_path):
    def open_all(*addresses, **more):
        ours = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment = others | ours | {"no_proxy": "127.0.0.1"} | more
        command = [sys.executable, "-c", OPEN, *(f"hf://owner/{name}" for name in addresses)]
        return json.loads(subprocess.check_output(command, env=environment))

    latest, tagged, *mistakes = open_all("tiny", "tiny@v1", "tiny@v2", "absent", "other")
    assert (latest, tagged) == (1500, 7)
    causes = "no such branch, tag or commit", "no such model", "no such file"
    assert all(cause in message for cause, message in zip(causes, mistakes, strict=True))
    assert hub.asked - {""} == {"model.json", "model.safetensors"}

    latest, tagged, absent = open_all("tiny", "tiny@v1", "new", HF_HUB_OFFLINE="1")
    assert (latest, tagged) == (1500, 7)
    assert "not in the cache" in absent


@pytest.mark.parametrize("address", ["hf://tiny", "hf://a/b/c", "hf://a/b@", "hf://a b/c"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(UserError, match="not of the form hf://OWNER/NAME"):
        locate(address)
