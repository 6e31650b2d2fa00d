"""Loading encoders from a stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from safetensors.torch import load_file

from tests.support import python

# By model: the files that are refused, the answer's status and error code, and what the advice must name.
REFUSALS = {
    "gated": ("", 401, "GatedRepo", "lab/gated, and then run `hf auth login`"),
    "gated-weights": ("model.safetensors", 403, "GatedRepo", "it is gated"),
    "missing": ("", 404, "RepoNotFound", "encoder.name"),
    "no-revision": ("", 404, "RevisionNotFound", "encoder.revision"),
    "limited": ("", 429, "", "(429). Try again"),
    "limited-weights": ("model.safetensors", 429, "", "(429). Try again"),
    "down": ("", 503, "", "(503). Try again"),
    "down-weights": ("model.safetensors", 503, "", "(503). Try again"),
    "down-tokenizer": ("tokenizer.json", 503, "", "(503). Try again"),
    "down-tokenizer-config": ("tokenizer_config.json", 503, "", "(503). Try again"),
    "no-weights": ("model.safetensors", 404, "EntryNotFound", "model.safetensors"),
}
# In a process of its own, as the hub's client reads its address once.
LOAD_EACH = """
import json, sys, time, torch, transformers.modeling_utils
from ced import UserError
from ced.models.encoder_spec import find_encoder
from ced.models.pretrained import load_encoder

time.sleep = lambda _: None  # The client waits between its retries.
seen = {"converted": []}
transformers.modeling_utils.auto_conversion = lambda name, **_: seen["converted"].append(name)
for model in sys.argv[1:]:
    try:
        load_encoder(find_encoder(f"lab/{model}"), 1, torch.float32)
        seen[model] = "loaded"
    except UserError as error:
        seen[model] = str(error)
print(json.dumps(seen))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, rest = self.path.partition("/resolve/")
        model, name = repository.rpartition("/")[2], rest.partition("/")[2]
        refused, status, code, _ = REFUSALS.get(model, (None, 0, "", ""))
        other_weights = "model.safetensors" if model == "pickled" else "pytorch_model.bin"
        content = None if name == other_weights else self.server.files.get(name)
        if refused in ("", name):
            content = None
        else:
            status, code = (200, "") if content else (404, "EntryNotFound")
        self.send_response(status)
        self.send_header("X-Error-Code", "" if model == "mirrored" else code)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def outcomes(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    torch.save(load_file(encoder / "model.safetensors"), pickled := folder / "pytorch_model.bin")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files = {file.name: file.read_bytes() for file in (*encoder.iterdir(), pickled)}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "DISABLE_SAFETENSORS"))}
        variables |= {"HF_HOME": str(folder), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        done = python("-c", LOAD_EACH, "pickled", "mirrored", *REFUSALS, env=variables)
        hub.shutdown()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("model", REFUSALS)
def test_each_refusal_gets_its_own_advice(outcomes, model):
    assert REFUSALS[model][3] in outcomes[model]
    assert ("encoder.name" in outcomes[model]) == (model in ("missing", "no-weights"))


def test_a_mirror_that_sends_no_error_codes_serves_a_model(outcomes):
    assert outcomes["mirrored"] == "loaded"


def test_a_model_without_safetensors_loads_and_starts_no_conversion(outcomes):
    assert (outcomes["pickled"], outcomes["converted"]) == ("loaded", [])
