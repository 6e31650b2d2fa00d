"""A stand-in for the W&B service on loopback, which keeps what it is sent about runs, sweeps and views."""

import base64
import gzip
import itertools
import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "5ec2e7" * 6 + "abcd"


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lines = defaultdict(dict)
        # By run id.
        self.configs, self.groups, self.summaries, self.exit_codes = {}, {}, {}, {}
        # The API key of each request that had one, and the keys that get a 401.
        self.keys, self.refused_keys = [], set()
        # A project exists once it has a run. Views are by id.
        self.projects, self.views = set(), {}
        self.accepts_views = True
        # The ids of the runs whose Stop button was pressed, and of those that were deleted.
        self.stopped, self.deleted = set(), set()
        # Sweeps by name, the sweep of each run that has one, and the uploaded files by path.
        self.sweeps, self.sweep_of, self.uploads = {}, {}, {}
        self._sweep_names = (f"sweep{number}" for number in itertools.count())
        # While this is clear, uploads get no answer.
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def rows(self, run_id):
        lines = [json.loads(line) for _, line in sorted(self.lines[run_id].items())]
        return [{key: value for key, value in line.items() if key[0] != "_"} for line in lines]

    def delete(self, run_id):
        self.deleted.add(run_id)
        self.lines.pop(run_id, None)

    def graphql(self, query, variables):
        run_id, project = variables.get("name"), {"name": "ced", "entity": {"name": "team"}}
        if "UpsertBucket" in query:
            self._keep_run(run_id or variables["id"], variables)
            bucket = {"id": run_id, "name": run_id, "displayName": run_id, "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "RunResumeStatus" in query and (lines := self.lines.get(run_id)):
            counts = {"historyLineCount": len(lines), "eventsLineCount": 0, "logLineCount": 0}
            tails = {"historyTail": json.dumps([lines[max(lines)]]), "eventsTail": "[]"}
            stop = {"stopped": run_id in self.stopped} if "stopped" in query else {}
            bucket = {
                "id": run_id,
                "name": run_id,
                "config": "{}",
                "summaryMetrics": json.dumps(self.summaries.get(run_id, {})),
                "wandbConfig": '{"t": 1}',
            }
            return {"model": project | {"bucket": bucket | counts | tails | stop}}
        if "CreateRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "run", "uploadHeaders": [], "files": files}}
        # A table is also logged as an artifact. One that the server already has needs no upload.
        if "query ArtifactType" in query:
            return {"project": {"artifact": None}}
        if "createArtifact(" in query:
            return {"createArtifact": {"artifact": {"id": "a", "state": "COMMITTED", "artifactSequence": {}}}}
        if "FindSweep" in query:
            return {"project": {"sweep": {"id": f"id-{run_id}"} if run_id in self.sweeps else None}}
        if "upsertSweep" in query:
            name = variables["id"].removeprefix("id-") if "id" in variables else next(self._sweep_names)
            self.sweeps[name] = variables
            return {"upsertSweep": {"sweep": {"name": name, "project": project}}}
        if "allViews" in query:
            return self._find_view(variables["entityName"], variables["name"], variables["viewName"])
        if "upsertView" in query:
            view_id = variables.get("id") or f"view-{len(self.views)}"
            self.views[view_id] = variables | {"spec": json.loads(variables["spec"])}
            return {"upsertView": {"view": {"id": view_id, "name": variables["name"]}, "inserted": True}}
        if "viewer" in query:
            return {"viewer": {"id": "user", "entity": "team", "username": "user"}}
        return {}

    def _keep_run(self, run_id, variables):
        if variables.get("project"):
            self.projects.add((variables.get("entity") or "team", variables["project"]))
        if variables.get("config"):
            self.configs[run_id] = json.loads(variables["config"])
        if variables.get("sweep"):
            self.sweep_of[run_id] = variables["sweep"]
        if variables.get("groupName"):
            self.groups[run_id] = variables["groupName"]

    def _find_view(self, entity, project, name):
        if (entity, project) not in self.projects:
            return {"project": None}
        edges = [
            {"node": {"id": view_id}}
            for view_id, view in self.views.items()
            if (view["entityName"], view["projectName"], view["name"]) == (entity, project, name)
        ]
        return {"project": {"allViews": {"edges": edges}}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        if self._key() in self.server.refused_keys:
            return self._answer({"errors": [{"message": "user is not logged in"}]}, status=401)
        if "upsertView" in request.get("query", "") and not self.server.accepts_views:
            return self._answer({"errors": [{"message": "permission denied"}]}, status=403)
        if self.path == "/graphql":
            query, variables = request["query"], request.get("variables") or {}
            if "UpsertBucket" in query and (run_id := variables.get("name")) in self.server.deleted:
                message = f"run {run_id} was previously created and deleted; try a new run id"
                return self._answer({"errors": [{"message": message}]}, status=409)
            return self._answer({"data": self.server.graphql(query, variables)})
        self.server.answering.wait()
        run_id, files = self.path.split("/")[-2], request.get("files", {})
        if history := files.get("wandb-history.jsonl"):
            self.server.lines[run_id] |= dict(enumerate(history["content"], history["offset"]))
        if summary := files.get("wandb-summary.json"):
            self.server.summaries[run_id] = json.loads(summary["content"][-1])
        if request.get("complete"):
            self.server.exit_codes[run_id] = request["exitcode"]
        return self._answer({"stopped": run_id in self.server.stopped})

    def do_PUT(self):
        self.server.uploads[self.path] = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._answer({})

    def _key(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        key = base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
        if key:
            self.server.keys.append(key)
        return key

    def _answer(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def logged_in(monkeypatch):
    """A stand-in that this process, and any command that it starts, logs to with KEY."""
    import wandb

    wandb.teardown()  # W&B reads the environment once.
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        yield server
        server.answering.set()
        wandb.teardown()
        server.shutdown()
