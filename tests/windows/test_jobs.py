"""A job's own process, and jobs in a copy."""

import json
import subprocess

from user import changes, eventually, free_port, is_listening


def server_on(port):
    """Returns a command that runs until it is ended, and is easy to see."""
    return {"shell": f"python -m http.server {port} --bind 127.0.0.1"}


def test_a_detached_job_outlives_its_command(user):
    user.agent_does({"waitFor": str(user.folder / "go")}, {"edit": "late", "text": "x"})
    job = user.detached_job()
    (user.folder / "go").touch()
    assert changes(user.result_of(job)) == ["late added"]


def test_cancelling_a_job_ends_its_commands(user):
    port = free_port()
    user.agent_does(server_on(port))
    job = user.detached_job()
    eventually("the command's start", lambda: is_listening(port))
    user.succeeds("job", "cancel", job)
    assert user.result_of(job)["status"] == "cancelled"
    assert not is_listening(port)


def test_a_killed_job_leaves_no_command_and_can_be_undone(user):
    port = free_port()
    user.write("file", "old")
    user.agent_does({"edit": "file", "text": "new"}, server_on(port))
    job = user.detached_job()
    eventually("the command's start", lambda: is_listening(port))
    # The job's process is older than its guard.
    ours = f"Get-Process cursor-relay | Where-Object Path -eq '{user.program}'"
    user.powershell(f"({ours} | Sort-Object StartTime)[0].Kill()")

    eventually("the command's end", lambda: not is_listening(port))
    result = user.result_of(job)
    assert (result["status"], changes(result)) == ("interrupted", ["file modified"])
    user.succeeds("undo", job)
    assert user.files() == {"file": "old"}


def test_a_job_leaves_no_temporary_files_and_no_journal(user):
    user.agent_does({"shell": "'x' * 50000"}, {"runChecks": True})
    assert user.job("--check", "exit 0")["status"] == "completed"
    places = [user.temporary, user.home / ".cursor-relay/journals", user.home / ".cursor-relay/owners"]
    eventually("the clean-up", lambda: not [left for place in places for left in place.iterdir()])
    eventually("the output's removal", lambda: not list(user.home.glob(".cursor/projects/**/*.txt")))


def test_a_host_delegates_over_mcp(user):
    user.agent_does({"edit": "file", "text": "new"})
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    task = {"objective": "Do it", "cwd": user.project.as_posix().lower(), "model": "test-model"}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "cursor_execute", "arguments": task}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([user.program, "mcp"], env=user.env, **pipes) as server:
        server.stdin.writelines(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
        server.stdin.flush()
        reply = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    assert changes(reply["result"]["structuredContent"]) == ["file added"]


def test_a_patch_from_a_copy_is_applied_and_undone(user):
    user.write("src/Old.txt", "renamed")
    user.write("src/a.txt", "1\r\n2\r\n3\r\n4\r\n5\r\n")
    user.agent_does(
        {"append": "src/a.txt", "text": "agent\r\n"},
        {"remove": "src/Old.txt"},
        {"edit": "src/old.txt", "text": "renamed"},
        {"runChecks": True},
    )
    result = user.job("--placement", "copy", "--check", "Select-String agent src/a.txt")
    assert (result["status"], result["patch"]) == ("completed", "waiting"), result
    user.write("src/a.txt", "mine\r\n1\r\n2\r\n3\r\n4\r\n5\r\n")
    before = user.files()

    user.succeeds("job", "apply", "last")
    assert user.files() == {"src/a.txt": "mine\r\n1\r\n2\r\n3\r\n4\r\n5\r\nagent\r\n", "src/old.txt": "renamed"}
    user.succeeds("undo", "last")
    assert user.files() == before


def test_a_copy_is_brought_up_to_date_for_the_next_job(user):
    user.write("read-only", "first").chmod(0o444)
    user.agent_does({"edit": "left", "text": "x"})
    user.job("--placement", "copy")
    user.succeeds("job", "discard", "last")
    (user.project / "read-only").chmod(0o644)
    user.write("read-only", "second")
    user.agent_does({"runChecks": True})
    result = user.job("--placement", "copy", "--check", "Get-Content read-only; -not (Test-Path left)")
    assert result["checks"][0]["output"].split() == ["second", "True"], result


def test_each_spelling_of_the_project_in_a_check_leads_to_the_copy(user):
    native = str(user.project)
    spellings = [native, user.project.as_posix(), native.lower()]
    checks = [word for folder in spellings for word in ("--check", f"Test-Path '{folder}/new'")]
    user.agent_does({"edit": "new", "text": "x"}, {"runChecks": True})
    result = user.job("--placement", "copy", *checks)
    assert [check["outcome"] for check in result["checks"]] == ["passed"] * 3


def test_a_second_job_runs_beside_the_first(user):
    user.write("gone", "x")
    user.agent_does({"edit": "a/file", "text": "a"}, {"waitFor": str(user.folder / "go")})
    first = user.detached_job("--allow", "a")
    eventually("its edit", (user.project / "a/file").exists)
    (user.project / "gone").unlink()
    user.agent_does({"edit": "b/file", "text": "b"})
    assert changes(user.job("--allow", "b")) == ["b/file added"]
    (user.folder / "go").touch()
    assert changes(user.result_of(first)) == ["a/file added"]
