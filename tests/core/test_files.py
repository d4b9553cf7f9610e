import os
import subprocess
import sys
import time

import pytest

from fastrl.core.files import replacing

WRITER = """
import sys
from fastrl.core.files import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("theirs")
    print("writing", flush=True)
    input()
"""


def write(path, text="ours"):
    with replacing(path) as draft:
        draft.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def writer(path):
    return subprocess.Popen([sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_a_killed_writers_draft_is_removed_and_a_live_writers_is_not(tmp_path):
    with writer(tmp_path / "killed") as killed, writer(tmp_path / "shared") as live:
        assert killed.stdout.readline().strip() == live.stdout.readline().strip() == b"writing"
        killed.kill()
        killed.wait()
        drafts = list(tmp_path.iterdir())
        assert len(drafts) == 2
        for draft in drafts:
            os.utime(draft, (0, 0))  # however long the live one has been paused
        write(tmp_path / "shared")
        assert sorted(contents(tmp_path).values()) == ["ours", "theirs"]
        live.communicate(b"\n")
    assert live.returncode == 0
    assert contents(tmp_path) == {"shared": "theirs"}


def test_two_drafts_of_one_process_leave_each_other_alone(tmp_path):
    with replacing(tmp_path / "out") as draft:
        draft.write_text("last")
        write(tmp_path / "out")
    assert contents(tmp_path) == {"out": "last"}


def test_another_machines_draft_is_removed_only_when_old_and_a_users_file_never(tmp_path):
    recent, old = (f".fastrl-draft-{'0' * 12}-999999999-{digit * 12}" for digit in "ab")
    users = [".0123456789ab.npz", ".fastrl-draft-notes", f"{old}.kept", ".out"]
    for name in recent, old, *users:
        (tmp_path / name).touch()
        hours = 1 if name == recent else 48
        os.utime(tmp_path / name, (time.time() - 3600 * hours,) * 2)
    write(tmp_path / "out")
    assert set(contents(tmp_path)) == {recent, "out", *users}


def test_an_error_names_the_file_and_not_its_draft(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "absent" / "out")
    assert caught.value.filename == str(tmp_path / "absent" / "out")


def test_a_failed_write_changes_nothing(tmp_path):
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "earlier")]
