"""A check's verdict, in the shell that Cursor uses on Windows."""

import json
import shlex
from pathlib import Path

import pytest


def check(user, command):
    user.write("here.txt", "some text")
    user.agent_does({"runChecks": True})
    return user.job("--check", command)["checks"][0]


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [
        ("Test-Path here.txt", 0),
        ("Test-Path missing.txt", 1),
        ("Select-String some here.txt", 0),
        ("Select-String other here.txt", 1),
        ("Select-String some here.txt; Get-Content here.txt | sls other", 1),
        ("Get-Content missing.txt", 1),
        ("no-such-program", 1),
        ("throw 'no'", 1),
        ("if (", 1),
        ("exit 4", 4),
        ("cmd /c exit 3", 3),
        ("cmd /c exit 3 && cmd /c exit 0", 3),
        ("cmd /c exit 3 | Select-Object -Last 5", 3),
        ("$code = 0; cmd /c exit $code # it's ‘fine’", 0),
        ("python -c \"import sys; print('a warning', file=sys.stderr); print(False)\"", 0),
    ],
)
def test_powershell_gives_the_true_exit_code(user, command, exit_code):
    result = check(user, command)
    assert (result["outcome"], result.get("exit_code")) == ("failed" if exit_code else "passed", exit_code), result


def test_a_check_runs_in_its_folder_whatever_that_is_called(user):
    user.project = user.project / "Jürgen’s [new] $app"
    assert check(user, "Get-Content here.txt; 'Grüße'")["output"].split() == ["some", "text", "Grüße"]


@pytest.mark.parametrize(("folder", "runs"), [("app", True), ("gone", False)])
def test_a_check_runs_only_if_its_folder_is_there(user, folder, runs):
    """Windows does not let go of a working folder, so the script is pointed elsewhere."""
    user.project = user.project / "app"
    user.project.mkdir()
    script = "Get-ChildItem $env:TEMP -Recurse -Filter check.ps1"
    elsewhere = f"(Get-Content -Raw ({script})).Replace('/app', '/{folder}') | Set-Content ({script})"
    user.agent_does({"shell": elsewhere}, {"runChecks": True})
    user.job("--check", f"New-Item '{user.folder / 'ran'}'")
    assert (user.folder / "ran").exists() == runs


def test_a_shell_variable_alone_does_not_mean_git_bash(user):
    user.env["SHELL"] = "/usr/bin/bash"
    assert check(user, "Test-Path here.txt")["outcome"] == "passed"


def test_under_git_bash_a_check_is_written_for_bash(user):
    """Git's Bash does not work under Wine. The script itself is run by tests/relay."""
    user.env["MSYSTEM"] = "MINGW64"
    user.job("--check", "test -e file")
    log = map(json.loads, (user.sdk / "log").read_text(encoding="utf-8").splitlines())
    brief = next(entry["text"] for entry in log if entry["kind"] == "send")
    source, script = shlex.split(brief.split("```sh")[1].split("```")[0], comments=True)
    assert (source, Path(script).name, Path(script).parents[2]) == (".", "check.sh", user.temporary)
