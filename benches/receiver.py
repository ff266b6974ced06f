"""What the benchmarks share: the binary, and a server on loopback."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue

TURNLAKE = Path(__file__).resolve().parent.parent / "target/release/turnlake"

# When each request with observations came.
ARRIVALS: SimpleQueue[float] = SimpleQueue()


class Receiver(BaseHTTPRequestHandler):
    """Answers as an empty Langfuse 4 does, and throws away what it is sent."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        projects = [{"id": "race"}] if self.path.endswith("/projects") else []
        body = json.dumps({"version": "4.16.0", "data": projects}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        ARRIVALS.put(time.perf_counter())
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


def keys_for(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    return {"LANGFUSE_BASE_URL": url, "LANGFUSE_PUBLIC_KEY": "made-up", "LANGFUSE_SECRET_KEY": "made-up"}


@contextmanager
def receiver() -> Iterator[dict[str, str]]:
    """Yields the variables that lead turnlake to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield keys_for(server.server_port)
        server.shutdown()


def one_turn(session: str, name: str) -> bytes:
    """A prompt and its answer, as Claude Code appends them."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    usage = {"input_tokens": 10, "output_tokens": 5}
    reply = {"id": name, "model": "claude-sonnet-4-6", "content": "Done.", "stop_reason": "end_turn", "usage": usage}
    lines = [{"type": "user", "message": {"content": name}}, {"type": "assistant", "message": reply}]
    envelope = {"sessionId": session, "timestamp": now}
    return "".join(
        json.dumps(line | envelope | {"uuid": f"{name}-{n}"}) + "\n" for n, line in enumerate(lines)
    ).encode()
