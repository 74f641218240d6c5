"""What the tests do as the user, and how they script the agent."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

TOOLS = Path(os.environ["WINDOWS_TOOLS"])
TESTS = Path(__file__).parent.parent
RELAY_KEY = "relay_secret_0123456789"


class User:
    def __init__(self, folder, profile, cursor_url):
        self.folder = folder
        self.home = folder / "home"
        self.project = folder / "my project"
        self.temporary = folder / "O'Brien’s temp"
        self.sdk = folder / "sdk"
        for path in (self.home, self.project, self.temporary, self.sdk):
            path.mkdir()
        self.program = profile / "bin/cursor-relay.exe"
        self.port = free_port()
        system = Path(os.environ["SYSTEMROOT"])
        path = [profile / "bin", system / "system32", TOOLS / "powershell/powershell", Path(sys.executable).parent]
        variables = {
            "PATH": os.pathsep.join(map(str, path)),
            "USERPROFILE": self.home,
            "TEMP": self.temporary,
            "TMP": self.temporary,
            "APPDATA": profile / "AppData",
            "CURSOR_BACKEND_URL": cursor_url,
            "CURSOR_API_KEY": "crsr_secret_0123456789",
            "CURSOR_RELAY_API_KEY": RELAY_KEY,
            "CURSOR_RELAY_PORT": self.port,
            "CURSOR_RELAY_SANDBOX": "off",
            "NODE_OPTIONS": "--import=" + (TESTS / "programs/use_scripted_sdk.js").as_uri(),
            "SCRIPTED_SDK": self.sdk,
        }
        self.env = os.environ | {name: str(value) for name, value in variables.items()}

    def run(self, *arguments, **options):
        """Reads the output to its end, so this hangs if a process that stays behind has inherited the pipes."""
        process = subprocess.Popen(
            [self.program, *arguments],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            creationflags=subprocess.CREATE_NO_WINDOW,
            **options,
        )
        stdout, stderr = process.communicate(timeout=60)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def succeeds(self, *arguments):
        ran = self.run(*arguments)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def agent_does(self, *steps):
        script = {"words": "", "steps": steps}
        (self.sdk / f"{time.time_ns()}.json").write_text(json.dumps(script))

    def job(self, *options):
        ran = self.run("run", "Do it", "--model", "test-model", "--json", *options)
        assert ran.stdout.startswith("{"), ran.stderr
        return json.loads(ran.stdout)

    def detached_job(self, *options):
        return self.succeeds("run", "Do it", "--model", "test-model", "--detach", *options).split()[0]

    def result_of(self, job_id):
        return json.loads(self.run("job", "show", job_id, "--wait", "--json").stdout)

    def fetch(self, path, body=None):
        headers = {"Authorization": f"Bearer {RELAY_KEY}", "Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:{self.port}{path}", body and json.dumps(body).encode(), headers)
        with urlopen(request, timeout=60) as response:
            return response.read().decode()

    def powershell(self, command):
        program = TOOLS / "powershell/powershell/pwsh.exe"
        options = {"env": self.env, "encoding": "utf-8", "creationflags": subprocess.CREATE_NO_WINDOW}
        return subprocess.check_output([program, "-NoProfile", "-Command", command], **options)

    def write(self, relative, text):
        path = self.project / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def files(self):
        """Returns the project's files by their exact names."""
        found = (path for path in self.project.rglob("*") if path.is_file())
        return {path.relative_to(self.project).as_posix(): path.read_bytes().decode() for path in found}


def changes(result):
    return [f"{file['path']} {file['kind']}" for file in result["changed_files"]]


def eventually(what, has_happened):
    deadline = time.monotonic() + 40
    while not has_happened():
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
