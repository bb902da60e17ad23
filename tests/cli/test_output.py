import os
import subprocess
import sys
from pathlib import Path

import pytest

SAYING = """
import sys
from riskcert.cli.output import print_data, say
from riskcert.errors import RiskcertError
try:
    say("label")
    print_data("猫")
except RiskcertError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
"""


def run(redirection):
    command = ["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, SAYING]
    return subprocess.run(command, capture_output=True, check=False, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize(("redirection", "cause"), [("> /dev/full", b"No space"), (">&-", b"is closed")])
def test_output_that_cannot_be_written_is_our_own_error(redirection, cause):
    result = run(redirection)
    assert result.returncode == 2 and cause in result.stderr and result.stderr.count(b"\n") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_data_are_utf_8_whatever_the_locale():
    assert run("").stdout.decode() == "label\n猫"
