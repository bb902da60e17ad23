"""PyTorch's process-wide settings and random state: record them, set them, and give the caller's back."""

import os
import platform
import random
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch

from riskcert.errors import RiskcertError

# An archive supplies the thread count, and each thread takes a stack.
MOST_THREADS = 512
CPU = torch.device("cpu")
DEFAULT_DTYPES = {"torch.float32": torch.float32, "torch.float64": torch.float64}

_session_device: ContextVar[torch.device | None] = ContextVar("session_device", default=None)
# Seeds and settings belong to the process, so fits in two threads must take turns.
_process_state = threading.RLock()


def choose_device(name: str) -> torch.device:
    """The device of the session in progress, or else the one named; "auto" is a CUDA GPU if there is one."""
    if (device := _session_device.get()) is not None:
        return device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if (device := _present(name)) is None:
        raise RiskcertError(
            f"device={name!r} is not on this computer, or has no deterministic kernels. "
            "Use 'auto', 'cpu', or a CUDA device such as 'cuda:0'."
        )
    return device


def describe(device: torch.device) -> dict[str, Any]:
    """What the last bits of a network's outputs depend on, as JSON."""
    described = {
        "torch": str(torch.__version__),
        "device": str(device),
        "threads": torch.get_num_threads(),
        "default_dtype": str(torch.get_default_dtype()),
        "cpu": _processor_name(),
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
    }
    if device.type == "cuda":
        described |= {"gpu": torch.cuda.get_device_name(device), "cudnn": torch.backends.cudnn.version()}
    return described


@contextmanager
def restored(environment: Mapping[str, Any]) -> Iterator[None]:
    """Run with the recorded settings and deterministic kernels. A recorded GPU that is absent gives way to the CPU."""
    threads, dtype = environment.get("threads"), DEFAULT_DTYPES.get(str(environment.get("default_dtype")))
    if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS or dtype is None:
        raise RiskcertError(
            f"A network needs 1 to {MOST_THREADS} threads and a default dtype of float32 or float64, "
            f"not {threads!r} and {environment.get('default_dtype')!r}."
        )
    device = _present(str(environment.get("device"))) or CPU
    with _process_state, ExitStack() as undo:
        undo.callback(_session_device.reset, _session_device.set(device))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(dtype)
        _use_deterministic_kernels(device, undo)
        _use_full_precision(device, undo)
        undo.enter_context(CPU if torch.get_default_device() != CPU else nullcontext())
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.autocast(device.type, enabled=False))
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed every global generator that a module or an augmentation might draw from, and put them back after."""
    gpus = [device] if device.type == "cuda" else []
    with _process_state, torch.random.fork_rng(gpus), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        # torch.manual_seed would also reseed the GPUs that are not forked.
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def _present(name: str) -> torch.device | None:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        return None
    if device.type == "cpu":
        return CPU
    if device.type == "cuda" and (device.index or 0) < torch.cuda.device_count():
        return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    return None


def _use_deterministic_kernels(device: torch.device, undo: ExitStack) -> None:
    undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
    torch.set_deterministic_debug_mode("error")
    # Filling new tensors with NaN finds bugs in kernels, and slows every step.
    _set(torch.utils.deterministic, "fill_uninitialized_memory", False, undo)
    _set(torch.backends.mkldnn, "enabled", True, undo)
    if device.type == "cuda":
        _set(torch.backends.cudnn, "benchmark", False, undo)
        _set(torch.backends.cudnn, "deterministic", True, undo)
        if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
            os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
            undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG")


def _use_full_precision(device: torch.device, undo: ExitStack) -> None:
    """Turn off TF32 and its kin. PyTorch has two sets of switches, and the older cannot be read once they disagree."""
    backends = torch.backends
    with suppress(RuntimeError):
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            undo.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
    if device.type == "cuda":
        with suppress(RuntimeError):
            _set(backends.cudnn, "allow_tf32", False, undo)
    for library in (backends.cuda, backends.cudnn) if device.type == "cuda" else (backends.mkldnn,):
        for operation in (getattr(library, name, None) for name in ("matmul", "conv", "rnn")):
            if getattr(operation, "fp32_precision", "none") not in ("none", "ieee"):
                _set(operation, "fp32_precision", "ieee", undo)


def _set(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _processor_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
