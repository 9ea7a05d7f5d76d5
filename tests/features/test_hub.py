"""What reaches the Hugging Face hub, seen by a stand-in for it."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import timm

from tests.builders import run_cli

LOAD = """
import sys
import huggingface_hub.constants  # a caller's script may do so before wsimil
from wsimil.features.encoders import encoder_spec
from wsimil.features.loading import load_encoder
for name in sys.argv[1:]:
    encoder = load_encoder(encoder_spec(name), None)
    print(encoder.weights_hash, encoder.preprocessing)
"""


@pytest.fixture
def hub(tmp_path):
    files, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            requests.append(self.path)
            content = files.get(self.path.rpartition("/")[2], b"")
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        yield SimpleNamespace(files=files, requests=requests, env=env)
        server.shutdown()


def load(hub, *names):
    return subprocess.run([sys.executable, "-c", LOAD, *names], env=hub.env, capture_output=True, text=True)


def test_the_hub_is_asked_only_for_files_and_only_once(hub, tiny_encoder):
    config = {"architecture": "test_resnet", "pretrained_cfg": timm.get_pretrained_cfg("test_resnet").to_dict()}
    hub.files["config.json"] = json.dumps(config).encode()
    hub.files["pytorch_model.bin"] = tiny_encoder["weights"].read_bytes()
    names = ("timm:test_resnet", "timm:owner/model", "timm:hf-hub:owner/other")
    first = load(hub, *names)
    assert first.returncode == 0, first.stderr
    assert hub.requests and [path for path in hub.requests if "/resolve/" not in path] == []

    hub.requests.clear()
    assert load(hub, *names).stdout == first.stdout and hub.requests == []


def test_a_timeout_of_years_still_downloads(hub, tiny_encoder):
    hub.files["pytorch_model.bin"] = tiny_encoder["weights"].read_bytes()
    hub.env["HF_HUB_ETAG_TIMEOUT"] = "1500000000"
    assert (result := load(hub, "timm:test_resnet")).returncode == 0, result.stderr


def test_doctor_does_not_renew_a_login(hub, tmp_path):
    (tmp_path / "token").write_text("made-up")
    (tmp_path / "stored_tokens").write_text("[me]\nhf_token = made-up\nrefresh_token = made-up\nexpires_at = 1\n")
    result = run_cli("doctor", "--encoder", "uni", env=hub.env, cwd=tmp_path)
    assert "download on first use" in " ".join(result.stdout.split()) and hub.requests == []


def test_a_repository_for_another_library_is_refused_with_the_reason(hub):
    hub.files["config.json"] = json.dumps({"architectures": ["ViTModel"], "model_type": "vit"}).encode()
    assert "WsimilError: timm:owner/model is not a timm model" in load(hub, "timm:owner/model").stderr
