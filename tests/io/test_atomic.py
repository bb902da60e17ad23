import os
import subprocess
import sys

import pytest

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


@pytest.mark.parametrize(
    ("earlier", "private", "expected"),
    [(None, False, 0o644), (None, True, 0o600), (0o600, False, 0o600), (0o664, False, 0o664), (0o664, True, 0o600)],
)
def test_a_file_keeps_its_mode_unless_it_must_be_private(earlier, private, expected, tmp_path):
    path, umask = tmp_path / "m", os.umask(0o022)
    if earlier:
        path.touch()
        path.chmod(earlier)
    try:
        with replacing(path, private=private) as file:
            assert os.fstat(file.fileno()).st_mode & 0o777 & ~expected == 0
    finally:
        os.umask(umask)
    assert path.stat().st_mode & 0o777 == expected
