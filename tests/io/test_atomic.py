import subprocess
import sys

from riskcert.io.atomic import replacing, write_text

KILLED = """
import os, sys
from riskcert.io.atomic import replacing
with replacing(sys.argv[1]) as file:
    os._exit(9)
"""


def test_the_next_save_clears_what_a_kill_left(tmp_path):
    path, other = tmp_path / "m[1].riskcert", tmp_path / ".other.0123abcd.tmp"
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    assert [file.suffix for file in tmp_path.iterdir()] == [".tmp"]
    other.touch()
    write_text(path, "whole")
    assert set(tmp_path.iterdir()) == {path, other}


def test_a_save_in_progress_is_left_alone(tmp_path):
    with replacing(path := tmp_path / "m") as file:
        file.write(b"slow")
        write_text(path, "quick")
    assert path.read_text() == "slow" and list(tmp_path.iterdir()) == [path]
