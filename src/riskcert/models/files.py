"""Model files, told by their contents and each opened by its own library.

A file is copied into memory, digested, and opened from that copy, so the digest covers exactly what is run. A pickle,
or a folder with code in it, runs whatever it holds: it is opened only on request, and never put in an archive.
"""

import contextlib
import hashlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from riskcert.data.digest import digest_json
from riskcert.errors import CodeNeededError, RiskcertError, import_extra
from riskcert.models import mlflow_folders
from riskcert.models.calls import Call, call_for
from riskcert.models.onnx_graphs import external_files

_MOST_BYTES = 2 << 30
_MAIN = "file"  # the name of the array that holds the file itself; those beside it are called "file/<name>"
_STARTS = {
    "xgboost": rb'(\xef\xbb\xbf)?\s*\{\s*"(learner|version)"|\{L\0{7}\x07(learner|version)',
    "lightgbm": rb"(\xef\xbb\xbf)?tree\r?\n",
    "catboost": rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info)"',
    "skops": rb"PK\x03\x04",
    "onnx": rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",
    "pickle": rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ",  # joblib compresses in several ways
}
_OPENED_WITH = {
    "xgboost": "{model}.load_model(file)",
    "lightgbm": "Booster(model_file=file)",
    "catboost": "{model}.load_model(file)",
    "skops": "skops.io.load(file)",
    "onnx": "InferenceSession(file)",
    "pickle": "joblib.load(file)",
    "mlflow": "mlflow.pyfunc.load_model(folder)",
}
_WITH_CODE = " with code"
RUNS_CODE = ("pickle", "skops" + _WITH_CODE, "mlflow" + _WITH_CODE)
_IF_TRUSTED = "If you trust it, give --allow-pickle (allow_pickle=True); or save the model as ONNX."
_TRUSTED_IN_SKOPS = ("sklearn", "numpy", "scipy", "xgboost", "lightgbm", "collections")

# Refuses a scikit-learn model that holds a class or function which an archive may not hold either.
Vet = Callable[[Any], None]


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model file or MLflow folder that has been read, but not yet opened as a model."""

    name: str
    format: str
    content: bytes  # of the file, or of a folder's manifest
    beside: Mapping[str, bytes] = field(default_factory=dict)  # the files that it names, such as ONNX weights
    folder: Path | None = None  # where it lies, if it runs code that may import its neighbours

    @classmethod
    def read(cls, path: str | os.PathLike[str], *, with_code: bool = False) -> "ModelFile":
        """`with_code` says that it is known to hold code, which only opening a skops file can show."""
        path = Path(path)
        path = path.parent if path.name == mlflow_folders.MANIFEST else path
        with _naming(path):
            if not path.is_dir():
                kind = format_of(content := _content(path))
                names = external_files(content) if kind == "onnx" else []
                beside = {name: _content(path.parent / _relative(name)) for name in names}
                return cls(path.name, kind + _WITH_CODE * (with_code and kind == "skops"), content, beside, path.parent)
            if not (path / mlflow_folders.MANIFEST).is_file():
                inner = [str(found.parent) for found in path.glob(f"*/{mlflow_folders.MANIFEST}")]
                remedy = (
                    f"Name the folder {inner[0]}." if inner else "Name a model file, or a folder that MLflow saved."
                )
                raise RiskcertError(f"It is a folder with no MLmodel file in it. {remedy}")
            manifest = _content(path / mlflow_folders.MANIFEST)
            if with_code or (plain := mlflow_folders.plain_model_file(manifest)) is None:
                return cls(path.resolve().name, "mlflow" + _WITH_CODE, manifest, {}, path)
            if plain[1] == "onnx":  # MLflow would flatten its scores into one column
                return cls.read(path / _relative(plain[0]))
            # The folder's other files describe an environment, or hold example rows that must stay out of an archive.
            return cls(path.resolve().name, "mlflow", manifest, {plain[0]: _content(path / _relative(plain[0]))}, path)

    @classmethod
    def from_arrays(cls, name: str, kind: str, arrays: Mapping[str, np.ndarray]) -> "ModelFile":
        content = arrays[_MAIN].tobytes()
        beside = {key.partition("/")[2]: array.tobytes() for key, array in arrays.items() if key != _MAIN}
        return cls(name, kind if kind == "mlflow" else format_of(content), content, beside)

    def to_arrays(self) -> dict[str, np.ndarray]:
        if self.format in RUNS_CODE:
            return {}
        contents = {_MAIN: self.content, **{f"{_MAIN}/{name}": content for name, content in self.beside.items()}}
        return {name: np.frombuffer(content, dtype=np.uint8) for name, content in contents.items()}

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of a single file. For several files, that of the list of their names and SHA-256s."""
        own = hashlib.sha256(self.content).hexdigest()
        others = {name: hashlib.sha256(content).hexdigest() for name, content in self.beside.items()}
        if self.format == "mlflow" + _WITH_CODE and self.folder is not None:
            for path in (Path(top, n) for top, _, names in os.walk(self.folder, followlinks=True) for n in names):
                name = path.relative_to(self.folder)
                # Importing the code writes to __pycache__, and file browsers leave hidden files.
                if "__pycache__" not in name.parts and not path.name.startswith("."):
                    with path.open("rb") as file:
                        others[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
        return digest_json([own, others]) if others else own

    def open(self, vet: Vet, *, allow_pickle: bool = False) -> Call:
        with _naming(self.name):
            if self.format in RUNS_CODE and not (allow_pickle and self.folder is not None):
                what = "is a pickle" if self.format == "pickle" else "holds a pickle or code"
                raise CodeNeededError(f"It {what}, and opening it runs any code that it holds. {_IF_TRUSTED}")
            call = call_for(self._model(vet), from_file=True)
        opened = _OPENED_WITH[self.format.removesuffix(_WITH_CODE)].format(model=type(call.model).__name__)
        call.expression = (
            f"{opened}.{call.expression.partition('.')[2]}" if "." in call.expression else f"{opened}(rows)"
        )
        call.name, call.file = self.name, self
        return call

    def opened_again(self) -> Call:
        """For a copy of a call, whose file has passed `open` with the user's own consent and checks."""
        return self.open(lambda model: None, allow_pickle=True)

    def _model(self, vet: Vet) -> Any:
        import joblib

        if self.folder is not None and self.format in RUNS_CODE:
            with _importing_from(Path.cwd(), self.folder):
                if self.format == "pickle":
                    return joblib.load(io.BytesIO(self.content))
                if self.format == "skops" + _WITH_CODE:
                    return _skops(self.content, None)
                return mlflow_folders.load_folder(self.folder)
        if self.format == "skops":
            return _skops(self.content, vet)
        if self.format in ("xgboost", "lightgbm"):
            return (_xgboost if self.format == "xgboost" else _lightgbm)(self.content.removeprefix(b"\xef\xbb\xbf"))
        # These libraries take a path. Given bytes, onnxruntime would look for weights in the working folder.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            main = Path(folder, mlflow_folders.MANIFEST if self.format == "mlflow" else ".model")
            for path, content in {
                **{Path(folder, _relative(n)): c for n, c in self.beside.items()},
                main: self.content,
            }.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            if self.format != "mlflow":
                return _onnx(main) if self.format == "onnx" else _catboost(main, self.content)
            name, kind = mlflow_folders.plain_model_file(self.content) or ("", "")
            if self.beside.keys() != {name} or format_of(self.beside[name]) != kind:
                raise RiskcertError("Its MLmodel file does not describe the model file beside it. Save it again.")
            if kind == "skops":  # MLflow itself would trust whatever the folder tells it to
                _skops(self.beside[name], vet)
            return mlflow_folders.load_folder(Path(folder))


def open_model(path: str | os.PathLike[str], vet: Vet, *, allow_pickle: bool = False) -> Call:
    """A model is taken to hold code only if it cannot be opened without, so that the archive keeps it where it can."""
    file = ModelFile.read(path)
    try:
        return file.open(vet, allow_pickle=allow_pickle)
    except CodeNeededError:
        if not allow_pickle:
            raise
    return ModelFile.read(path, with_code=True).open(vet, allow_pickle=True)


def digest_of(path: str | os.PathLike[str], *, with_code: bool = True) -> str:
    """`ModelFile.digest`, or the plain SHA-256 of a file that is no model file. By default it covers a whole folder."""
    try:
        return ModelFile.read(path, with_code=with_code).digest
    except RiskcertError:
        if not Path(path).is_file():
            raise
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_of(content: bytes) -> str:
    found = next((name for name, start in _STARTS.items() if re.match(start, content[:256])), None)
    if found == "skops" and b"certificate.json" in content[:256]:
        raise RiskcertError(
            "It is a riskcert archive. To test it on new rows, use riskcert monitor, or certify its predictions."
        )
    if found is None or (found == "skops" and b"schema.json" not in content):
        raise RiskcertError(
            "It is no model file that riskcert reads. Save the model as XGBoost JSON or UBJSON, LightGBM text, "
            "CatBoost, ONNX or skops, or with MLflow; or load it yourself, and call certify from Python."
        )
    return found


def _content(path: Path) -> bytes:
    if path.stat().st_size > _MOST_BYTES:
        raise RiskcertError(f"{path.name} is larger than 2 GiB. Load it yourself, and call certify from Python.")
    return path.read_bytes()


def _relative(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or re.search(r"[\\:]", name):
        raise RiskcertError(f"It names the file {name!r:.80}, which is outside its folder. Save it again.")
    return path


@contextlib.contextmanager
def _naming(name: str | Path) -> Iterator[None]:
    try:
        yield
    except RiskcertError as error:
        raise type(error)(f"{name}: {error}") from None
    except OSError as error:
        raise RiskcertError(f"Cannot read {error.filename or name}: {error.strerror}. Check the path.") from None
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]:.300}"
        remedy = "Save it again."
        if isinstance(error, ImportError):
            remedy = "Install that module, or run riskcert in the folder that holds it."
        elif isinstance(error, AttributeError) and "__main__" in cause:
            remedy = (
                "Its class was defined in the script that saved it. Move the class to a module and save the model "
                "again, or call certify from that script."
            )
        raise RiskcertError(f"{name}: It cannot be opened ({cause}). {remedy}") from error


@contextlib.contextmanager
def _importing_from(*folders: Path) -> Iterator[None]:
    """A script finds the modules beside it, and the class of a pickle may be in one. The command would not."""
    added = [str(folder.resolve()) for folder in folders]
    sys.path.extend(added)
    try:
        yield
    finally:
        for folder in added:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _xgboost(content: bytes) -> Any:
    """A file that an estimator saved is opened by that estimator, which stops at the best round of its training."""
    xgboost, booster = import_extra("xgboost", "xgboost"), bytearray(content.lstrip())
    bare = xgboost.Booster(model_file=booster)
    saved_by = bare.attr("scikit_learn") or ""
    kind = "XGBClassifier" if "classifier" in saved_by else "XGBRegressor" if "regressor" in saved_by else None
    if kind is None:
        return bare
    estimator = getattr(xgboost, kind)()
    estimator.load_model(booster)
    return estimator


def _lightgbm(content: bytes) -> Any:
    text = content.decode().replace("\r\n", "\n")
    if "end of trees" not in text:
        raise ValueError("it is cut short")
    # Without the sizes LightGBM reads the trees in turn, and raises where it would else abort the process.
    return import_extra("lightgbm", "lightgbm").Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text))


def _catboost(path: Path, content: bytes) -> Any:
    catboost, kind = import_extra("catboost", "catboost"), "cbm" if content.startswith(b"CBM1") else "json"
    loss = str(catboost.CatBoost().load_model(str(path), kind).get_all_params().get("loss_function"))
    base = catboost.CatBoost
    own = catboost.CatBoostRegressor if base._is_regression_objective(loss) else base
    return (catboost.CatBoostClassifier if base._is_classification_objective(loss) else own)().load_model(
        str(path), kind
    )


def _onnx(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _skops(content: bytes, vet: Vet | None) -> Any:
    skops = import_extra("skops.io", "skops")
    unusual = skops.get_untrusted_types(data=content)
    if vet is None or not unusual:
        return skops.loads(content, trusted=unusual)
    try:
        if foreign := [name for name in unusual if name.partition(".")[0] not in _TRUSTED_IN_SKOPS]:
            raise RiskcertError(foreign[0])
        vet(model := skops.loads(content, trusted=unusual))
    except RiskcertError as error:
        raise CodeNeededError(
            f"It holds code that riskcert runs only on request ({error!s:.120}). {_IF_TRUSTED}"
        ) from None
    return model
