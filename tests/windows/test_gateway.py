"""The gateway in the background, the commands around it, and the launcher of a client."""

import json
import os
import re
import threading

from user import RELAY_KEY, eventually, is_listening


def test_a_gateway_starts_answers_on_the_wheels_bridge_and_stops(user):
    assert user.run("status").returncode != 0
    user.succeeds("start")
    user.agent_does({"say": "Grüße"})
    response = json.loads(user.fetch("/v1/responses", {"model": "test-model", "input": "Hello"}))
    assert response["output"][0]["content"][0]["text"] == "Grüße"
    user.succeeds("status")

    user.succeeds("stop")
    assert not is_listening(user.port)
    assert user.run("status").returncode != 0
    assert not list((user.home / ".cursor-relay/owners").iterdir())


def test_the_key_command_starts_a_gateway_that_holds_no_pipe_of_its_caller(user):
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    assert user.run("key", "--start", close_fds=False).stdout.strip() == RELAY_KEY
    os.close(writer)
    reading = threading.Thread(target=os.read, args=(reader, 1), daemon=True)
    reading.start()
    eventually("the end of the pipe", lambda: not reading.is_alive())
    assert is_listening(user.port)


def test_a_client_that_npm_installed_gets_its_arguments_and_gives_its_exit_code(user):
    (user.folder / "client.py").write_text("import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)")
    (user.folder / "codex.cmd").write_text('@python "%~dp0client.py" %*\n')
    user.env["PATH"] += f";{user.folder}"
    ran = user.run("codex", "exec", "Fix a & b")
    assert ran.returncode == 7, ran.stderr
    assert json.loads(ran.stdout)[-2:] == ["exec", "Fix a & b"]
    assert is_listening(user.port)


def test_the_commands_that_install_shows_and_writes_can_be_run(user):
    shown = user.succeeds("install", "claude")
    assert f"& '{user.program}' mcp" in shown
    written = json.loads(next((user.home / ".claude").glob("*cursor*.json")).read_text(encoding="utf-8"))
    (user.folder / "key.cmd").write_text(f"@{written['apiKeyHelper']}\n")
    assert user.powershell(f"& '{user.folder / 'key.cmd'}'").strip() == RELAY_KEY


def test_doctor_finds_the_bridge_and_leaves_no_temporary_files(user):
    assert re.search(r"ok +SDK Bridge", user.run("doctor").stdout)
    assert not list(user.temporary.iterdir())


def test_the_setup_page_leaves_no_temporary_files(user):
    user.succeeds("start")
    user.fetch("/setup")
    assert "knows tool restrictions" in user.fetch("/setup?wait")
    eventually("the clean-up", lambda: not list(user.temporary.iterdir()))
