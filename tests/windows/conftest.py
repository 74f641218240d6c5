"""A Windows user who has installed the wheel with uv. Only Cursor is replaced, as in tests/relay."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from user import TOOLS, User

ACCOUNT = {
    "/v1/me": {"apiKeyName": "test key", "userEmail": "user@example.com"},
    "/v1/models": {"items": [{"id": "test-model"}]},
}


class Account(BaseHTTPRequestHandler):
    """Cursor's Cloud API, as far as the `local` backend needs it."""

    def do_GET(self):
        self.send_response(200 if self.path in ACCOUNT else 404)
        self.end_headers()
        self.wfile.write(json.dumps(ACCOUNT.get(self.path)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def cursor_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Account) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    """The folder of the user for whom uv has installed the wheel."""
    profile = tmp_path_factory.mktemp("profile") / "First Last"
    wheels = TOOLS / "wheels"
    command = [TOOLS / "packages/bin/uv.exe", "tool", "install", next(wheels.glob("cursor_relay-*.whl"))]
    command += ["--offline", "--no-cache", "--no-index", "--find-links", wheels, "--python", sys.executable]
    places = {"APPDATA": str(profile / "AppData"), "UV_TOOL_BIN_DIR": str(profile / "bin")}
    subprocess.run(command, env=os.environ | places, check=True)
    return profile


@pytest.fixture
def user(tmp_path: Path, profile, cursor_url):
    user = User(tmp_path, profile, cursor_url)
    yield user
    user.run("stop")
