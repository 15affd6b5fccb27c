"""A loopback teacher, with the Batch API. Its answers depend only on the prompt and the seed."""

import json
import random
import threading
from collections import Counter
from contextlib import suppress
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

THINGS = [f"{a}{b}" for a in ("rain", "sun", "tea", "bus", "cat", "job") for b in "abcdefghijk"]
HANG_UP = "hang up"


def rationale(question, seed):
    things = random.Random(f"{question} {seed}").sample(THINGS, 9)
    return "\n".join(
        f"Subquestion {n}: What about the {things[n]}? ({relation})\n"
        f"Subanswer {n}: Person B links the {things[n + 3]} with the {things[n + 5]}."
        for n, relation in enumerate(("xAttr", "Causes", "xWant"), 1)
    )


def error(status, message, code=None, **headers):
    return status, {"error": {"message": message, "code": code}}, headers


FAULTS = [
    error(429, "Slow down", "rate_limit_exceeded", **{"retry-after-ms": "2"}),
    error(500, "Oops"),
    error(503, "Busy"),
    (200, "<html>a proxy's page", {}),
    HANG_UP,
]


class LoopbackTeacher:
    """`before(body)` may return a response to give in place of the usual one."""

    def __init__(self, faults=0.0, keep_bodies=True):
        self.faults, self.keep_bodies, self._chance = faults, keep_bodies, random.Random(0)
        self.before = lambda body: None
        self.write = rationale
        self.most_choices, self.cached_tokens = 128, 0
        self.bodies, self.keys, self.answered = [], set(), Counter()
        self.requests = self.input_tokens = self.output_tokens = 0
        self.files, self.batches, self.endings = {}, {}, []
        self.on_batch_created = lambda: None
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size, self._server.teacher = 128, self
        self._server.handle_error = lambda *_: None  # clients get killed on purpose
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def complete(self, body):
        with self._lock:
            self.requests += 1
            self.bodies += [body] if self.keep_bodies else []
            if self._chance.random() < self.faults:
                return self._chance.choice(FAULTS)
        if special := self.before(body):
            return special
        question = body["messages"][-1]["content"]
        seeds = [body.get("seed", 0) + i for i in range(min(body.get("n", 1), self.most_choices))]
        written = [self.write(question, seed) for seed in seeds]
        choices = [
            {"index": index, "finish_reason": "stop"}
            | (text if isinstance(text, dict) else {"message": {"content": text}})
            for index, text in enumerate(written)
        ]
        usage = {
            "prompt_tokens": len(json.dumps(body["messages"])) // 4,
            "completion_tokens": len(str(written)) // 4,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }
        with self._lock:
            self.answered.update((hash(question), seed) for seed in seeds)
            self.input_tokens += usage["prompt_tokens"]
            self.output_tokens += usage["completion_tokens"]
        return 200, {"choices": choices[::-1], "usage": usage}, {}

    def create_batch(self, file):
        """`endings` says how the next batches end: a status, or the code that fails them."""
        name = f"batch{len(self.batches)}"
        ending = self.endings.pop(0) if self.endings else "completed"
        batch = {"id": name, "input_file_id": file, "status": ending, "polls": 0}
        if ending in ("completed", "expired"):
            rows = [json.loads(line) for line in self.files[file].splitlines()]
            done = len(rows) // 2 if ending == "expired" else len(rows)
            good, bad = (
                [],
                [
                    {
                        "custom_id": r["custom_id"],
                        "response": None,
                        "error": {"code": "batch_expired"},
                    }
                    for r in rows[done:]
                ],
            )
            for row in reversed(rows[:done]):
                status, body, _ = self.complete(row["body"])
                response = {"status_code": status, "body": body}
                (good if status == 200 else bad).append(
                    {"custom_id": row["custom_id"], "response": response}
                )
            for kind, lines in (("output", good), ("error", bad)):
                self.files[f"{name}-{kind}"] = "\n".join(map(json.dumps, lines))
                batch[f"{kind}_file_id"] = f"{name}-{kind}" if lines else None
        else:
            batch |= {"status": "failed", "errors": {"data": [{"code": ending, "message": "No."}]}}
        self.batches[name] = batch
        return self.on_batch_created() or (200, {"id": name, "status": "validating"}, {})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        teacher = self.server.teacher
        teacher.keys.add(self.headers["Authorization"])
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/files":
            form = BytesParser().parsebytes(
                f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + content
            )
            part = next(part for part in form.get_payload() if part.get_filename())
            teacher.files[name := f"file{len(teacher.files)}"] = part.get_payload(decode=True)
            self._send((200, {"id": name}, {}))
        elif self.path == "/v1/batches":
            self._send(teacher.create_batch(json.loads(content)["input_file_id"]))
        else:
            self._send(teacher.complete(json.loads(content)))

    def do_GET(self):
        teacher, (kind, *rest) = self.server.teacher, self.path.split("?")[0].split("/")[2:]
        if kind == "files" and rest[0] not in teacher.files:
            return self._send(error(404, "No such file"))
        if kind == "files":
            body = teacher.files[rest[0]]
        elif not rest:
            body = {"data": list(teacher.batches.values()), "has_more": False}
        else:
            batch = teacher.batches[rest[0]]
            batch["polls"] += 1
            body = batch if batch["polls"] > 1 else {"id": batch["id"], "status": "in_progress"}
        return self._send((200, body, {}))

    def _send(self, response):
        if response == HANG_UP:
            self.close_connection = True
            return
        status, body, headers = response
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            usual = {"Content-Length": len(content), "Content-Type": "application/json"}
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def write_dialogues(path, count):
    """A file of `count` different dialogues, each with one reply."""
    with open(path, "w", encoding="utf-8") as file:
        for n in range(count):
            turns = [f"Parcel {n} never came, and I fly out tonight.", "I'll hold it for you."]
            file.write(json.dumps({"turns": turns}) + "\n")
    return path
