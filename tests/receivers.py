"""Holds `turnlake langfuse` against software that we did not write. Needs the release binary.

LANGFUSE_OPENAPI names Langfuse's API description, and PHOENIX the `phoenix` program of Arize Phoenix.
A test that needs one of them is skipped without it.
"""

import gzip
import json
import os
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme
import yaml
from openapi_schema_validator import OAS30Validator, oas30_format_checker
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

REPOSITORY = Path(__file__).resolve().parent.parent
HISTORY = os.environ.get("TURNLAKE_HISTORY", REPOSITORY / "fixtures/projects")


def langfuse(home, *flags, **variables):
    command = [REPOSITORY / "target/release/turnlake", "langfuse", HISTORY, "--settle", "0s", *flags]
    return subprocess.run(command, env={"HOME": str(home), **variables}, capture_output=True, text=True, check=False)


def requests_in(tmp_path, protocol):
    langfuse(tmp_path, "--batches", tmp_path / protocol, "--protocol", protocol).check_returncode()
    return [path.read_bytes() for path in sorted((tmp_path / protocol).glob("0*"))]


def events(tmp_path):
    return [event for body in requests_in(tmp_path, "ingestion") for event in json.loads(body)["batch"]]


def expected_tree(tmp_path):
    bodies = [event["body"] for event in events(tmp_path) if event["type"] != "trace-create"]
    assert any(body["name"].startswith("Subagent[") for body in bodies)
    return sorted((body["traceId"], body["id"], body.get("parentObservationId", ""), body["name"]) for body in bodies)


def test_both_protocols_hold_the_same_tree(tmp_path):
    requests = [ExportTraceServiceRequest.FromString(gzip.decompress(body)) for body in requests_in(tmp_path, "otlp")]
    spans = [span for request in requests for span in request.resource_spans[0].scope_spans[0].spans]
    tree = sorted((span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(), span.name) for span in spans)
    assert tree == expected_tree(tmp_path)
    assert all(attribute.value.WhichOneof("value") for span in spans for attribute in span.attributes)


@pytest.mark.skipif("LANGFUSE_OPENAPI" not in os.environ, reason="LANGFUSE_OPENAPI is not set")
def test_ingestion_events_follow_the_api_description(tmp_path):
    components = yaml.safe_load(Path(os.environ["LANGFUSE_OPENAPI"]).read_text())["components"]
    # OpenAIUsage requires no field, so the published `oneOf` matches every Usage twice. Ours must be a Usage.
    components["schemas"]["IngestionUsage"] = {"$ref": "#/components/schemas/Usage"}
    schema = {"$ref": "#/components/schemas/IngestionEvent", "components": components}
    validator = OAS30Validator(schema, format_checker=oas30_format_checker)
    found = events(tmp_path)
    for event in found:
        validator.validate(event)
    assert {event["type"] for event in found} == {"trace-create", "span-create", "generation-create"}
    assert not validator.is_valid({**found[0], "body": {"tags": 7, "startTime": 7}})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def eventually(attempt):
    for _ in range(240):
        try:
            if result := attempt():
                return result
        except OSError:
            pass
        time.sleep(0.5)
    pytest.fail("no answer in two minutes")


@pytest.mark.skipif("PHOENIX" not in os.environ, reason="PHOENIX is not set")
def test_phoenix_decodes_the_tree(tmp_path):
    port, expected = free_port(), expected_tree(tmp_path)
    settings = {"HOST": "127.0.0.1", "PORT": port, "GRPC_PORT": free_port(), "WORKING_DIR": str(tmp_path)}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    environment = {"HOME": str(tmp_path), **{f"PHOENIX_{name}": value for name, value in settings.items()}}

    def fetch(path, body=None):
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"} if body else {}
        with urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/{path}", body, headers)) as reply:
            return reply.read()

    def stored_spans():
        spans, cursor = [], ""
        while cursor is not None:
            page = json.loads(fetch("v1/projects/default/spans?limit=1000" + (cursor and f"&cursor={cursor}")))
            spans, cursor = spans + page["data"], page["next_cursor"]
        return len(spans) >= len(expected) and spans

    with subprocess.Popen([os.environ["PHOENIX"], "serve"], env=environment, stdout=subprocess.DEVNULL) as phoenix:
        try:
            eventually(lambda: fetch("healthz"))
            for body in requests_in(tmp_path, "otlp"):
                eventually(lambda body=body: fetch("v1/traces", body) is not None)
            spans = eventually(stored_spans)
        finally:
            phoenix.kill()
    tree = [(s["context"]["trace_id"], s["context"]["span_id"], s["parent_id"] or "", s["name"]) for s in spans]
    assert sorted(tree) == expected


class EmptyLangfuse(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        projects = [{"id": "p"}] if self.path.endswith("/projects") else []
        self.wfile.write(json.dumps({"version": "4.16.0", "data": projects}).encode())
        self.wfile.flush()
        self.connection.unwrap()


def test_a_companys_own_authority_is_trusted_only_when_named(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyLangfuse) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {"LANGFUSE_PUBLIC_KEY": "made-up", "LANGFUSE_SECRET_KEY": "made-up"}
        variables["LANGFUSE_BASE_URL"] = f"https://127.0.0.1:{server.server_port}"
        refused = langfuse(tmp_path, "--dry-run", "--confirm-wait", "0s", **variables)
        assert refused.returncode == 1 and "certificate" in refused.stderr
        langfuse(tmp_path, "--dry-run", "--ca-cert", tmp_path / "ca.pem", **variables).check_returncode()
        langfuse(tmp_path, "--dry-run", SSL_CERT_FILE=str(tmp_path / "ca.pem"), **variables).check_returncode()
        server.shutdown()
