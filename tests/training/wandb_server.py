"""A stand-in for the W&B service on loopback, which keeps the history rows of each run."""

import gzip
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lines = defaultdict(dict)
        # While this is clear, uploads get no answer.
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def rows(self, run_id):
        lines = [json.loads(line) for _, line in sorted(self.lines[run_id].items())]
        return [{key: value for key, value in line.items() if key[0] != "_"} for line in lines]

    def graphql(self, query, variables):
        run_id, project = variables.get("name"), {"name": "ced", "entity": {"name": "team"}}
        if "UpsertBucket" in query:
            bucket = {"id": run_id, "name": run_id, "displayName": run_id, "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "RunResumeStatus" in query and (lines := self.lines.get(run_id)):
            counts = {"historyLineCount": len(lines), "eventsLineCount": 0, "logLineCount": 0}
            tails = {"historyTail": json.dumps([lines[max(lines)]]), "eventsTail": "[]"}
            bucket = {
                "id": run_id,
                "name": run_id,
                "config": "{}",
                "summaryMetrics": "{}",
                "wandbConfig": '{"t": 1}',
            }
            return {"model": project | {"bucket": bucket | counts | tails}}
        if "CreateRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "run", "uploadHeaders": [], "files": files}}
        return {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        if self.path == "/graphql":
            return self._answer(
                {"data": self.server.graphql(request["query"], request.get("variables") or {})}
            )
        self.server.answering.wait()
        if history := request.get("files", {}).get("wandb-history.jsonl"):
            self.server.lines[self.path.split("/")[-2]] |= dict(
                enumerate(history["content"], history["offset"])
            )
        return self._answer({})

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._answer({})

    def _answer(self, content):
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
