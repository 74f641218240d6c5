"""Evidence, scope and undo on a file system that ignores case, limits paths and locks files."""

import hashlib
import os
import stat
import struct
import time

import pytest
from user import changes


def test_a_job_comes_back_with_evidence_and_is_undone(user):
    user.write("src/a.txt", "old\r\n")
    user.write("src/gone.txt", "gone\r\n")
    before = user.files()
    user.agent_does(
        {"edit": "src/a.txt", "text": "new\r\n"}, {"edit": "src/b/c", "text": "c"}, {"remove": "src/gone.txt"}
    )
    result = user.job("--allow", "src\\")
    assert result["status"] == "completed", result
    assert changes(result) == ["src/a.txt modified", "src/b/c added", "src/gone.txt deleted"]
    assert "diff --git a/src/a.txt b/src/a.txt" in user.succeeds("job", "diff", "last")
    user.succeeds("undo", "last")
    assert user.files() == before


def rename(old, new):
    """Wine ignores a rename that changes only the case, so this goes through a third name."""
    return {"shell": f"Move-Item {old} between; Move-Item between {new}"}


@pytest.mark.parametrize(
    "steps",
    [
        [{"remove": "src/Main.rs"}, {"edit": "src/main.rs", "text": "new"}],
        [rename("src/Main.rs", "src/main.rs")],
        [rename("src/Main.rs", "src/main.rs"), {"edit": "src/main.rs", "text": "new"}],
        [rename("src", "SRC")],
        [{"edit": "SRC/main.RS", "text": "new"}],
    ],
    ids=["rewritten", "renamed", "renamed and edited", "folder renamed", "misspelled"],
)
def test_a_change_of_letter_case_is_undone(user, steps):
    user.write("src/Main.rs", "old")
    user.agent_does(*steps)
    result = user.job()
    assert result["status"] == "completed", result
    assert user.files() != {"src/Main.rs": "old"}
    user.succeeds("undo", "last", "--all")
    assert user.files() == {"src/Main.rs": "old"}


def test_a_change_of_letter_case_is_undone_where_git_tracks_the_old_name(user):
    user.write("Main.rs", "old")
    (user.project / ".git").mkdir()
    # This is an index with one entry. Git itself is not installed.
    entry = struct.pack(">24xI32xH", 0o100644, len("Main.rs")) + b"Main.rs\0\0\0"
    index = b"DIRC" + struct.pack(">II", 2, 1) + entry
    (user.project / ".git/index").write_bytes(index + hashlib.sha1(index).digest())
    user.write(".gitignore", "Main.rs\n!main.rs\n")
    user.agent_does({"remove": "Main.rs"}, {"edit": "main.rs", "text": "new"})
    assert changes(user.job()) == ["Main.rs deleted", "main.rs added"]
    user.succeeds("undo", "last")
    assert sorted(os.listdir(user.project)) == [".git", ".gitignore", "Main.rs"]


def test_undo_takes_a_path_in_another_case(user):
    user.write("src/Main.rs", "old")
    user.agent_does({"edit": "src/Main.rs", "text": "new"})
    user.job()
    user.succeeds("undo", "last", "SRC\\main.rs")
    assert user.files() == {"src/Main.rs": "old"}


@pytest.mark.parametrize("length", [256, 257, 260, 300])
def test_a_long_path_is_in_the_scope(user, length):
    name = "d" * 60 + "/" + "f" * (length - len(str(user.project)) - 62)
    user.write(name, "old")
    user.agent_does({"edit": name, "text": "new"})
    result = user.job()
    assert (result["status"], changes(result)) == ("completed", [f"{name} modified"])
    user.succeeds("undo", "last")
    assert user.files() == {name: "old"}


def test_a_change_that_keeps_size_and_time_is_seen(user):
    for name in ("v1", "v2"):
        os.utime(user.write(name, name), (1_500_000_000.5, 1_500_000_000.5))
    time.sleep(0.1)
    user.agent_does({"shell": "python -c \"import shutil; shutil.copy2('v2', 'v1')\""})
    result = user.job("--allow", "elsewhere")
    assert (result["status"], changes(result)) == ("needs_review", ["v1 modified"])


def test_a_deleted_file_leaves_the_snapshot_cache(user):
    def cached():
        return b"".join(pack.read_bytes() for pack in user.home.glob(".cursor-relay/snapshots/*/pack*"))

    user.write("kept", "harmless")
    user.write("private", "a secret")
    user.job()
    assert b"a secret" in cached()
    (user.project / "private").unlink()
    user.job()
    assert cached() == b"harmless"


def test_read_only_files_are_undone(user):
    user.write("changed", "old")
    protect = {"shell": "python -c \"import os; os.chmod('changed', 0o444); os.chmod('added', 0o444)\""}
    user.agent_does({"edit": "changed", "text": "new"}, {"edit": "added", "text": "new"}, protect)
    user.job()
    user.succeeds("undo", "last", "--all")
    assert user.files() == {"changed": "old"}
    assert (user.project / "changed").stat().st_mode & stat.S_IWRITE


def test_undo_says_that_a_file_is_open_elsewhere_and_works_once_it_is_closed(user):
    path = user.write("open", "old")
    user.agent_does({"edit": "open", "text": "new"})
    user.job()
    with path.open():
        assert "open in another program" in user.run("undo", "last").stdout
    user.succeeds("undo", "last")
    assert user.files() == {"open": "old"}


@pytest.mark.parametrize(
    ("entry", "path", "status"),
    [
        ("p\\*\\src\\", "p/a/src/f", "completed"),
        ("src/*.png", "src/A.PNG", "completed"),
        ("src/New.rs", "src/new.rs", "completed"),
        ("src\\*.png", "src/a.rs", "scope_violation"),
    ],
)
def test_a_scope_reads_as_windows_reads_it(user, entry, path, status):
    user.agent_does({"edit": path, "text": "new"})
    assert user.job("--allow", entry)["status"] == status
