"""Run a native decoder in a process of its own, since a damaged file can make one abort or print a backtrace."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from riskcert.errors import RiskcertError
from riskcert.io.sources.files import damaged

Decoded = TypeVar("Decoded")


def decode(what: str, decoder: Callable[..., Decoded], *arguments: Any) -> Decoded:
    """`decoder(*arguments)`. Whatever goes wrong in it is reported as a file that cannot be read as `what`."""
    result = None
    with subprocess.Popen(
        # -P keeps the working folder, which may be a stranger's, off the import path.
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    ) as child:
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # it died, as its status will show
                with child.stdin:
                    pickle.dump((what, decoder, arguments), child.stdin, pickle.HIGHEST_PROTOCOL)
                result = pickle.load(child.stdout)
        except BaseException:
            child.kill()
            raise
    if child.returncode or result is None:
        raise RiskcertError(
            f"It cannot be read as {what}: it is damaged, or unpacks to more than fits in memory. "
            "Save or download it again, or use a part of the data."
        )
    if isinstance(result, Exception):
        raise result
    return cast(Decoded, result)


def _serve() -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get into the answer
    try:
        what, decoder, arguments = pickle.load(sys.stdin.buffer)
        with damaged(what):
            result = decoder(*arguments)
    except (RiskcertError, ImportError) as error:
        result = error
    with answer:
        pickle.dump(result, answer, pickle.HIGHEST_PROTOCOL)
    os._exit(0)  # tearing the libraries down takes longer than decoding a small file
