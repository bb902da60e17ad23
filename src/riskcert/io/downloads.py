"""The public data sets behind the benchmarks: from the folder that RISKCERT_DATA names, or by checked download."""

import hashlib
import os
import tempfile
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from riskcert.errors import RiskcertError
from riskcert.io.sources import Dataset, ReadOptions, read_dataset
from riskcert.io.sources.files import damaged, open_zip


@dataclass(frozen=True)
class Source:
    """A data set. `files` maps each published file to its SHA-256, and `address` serves it, or a zip that holds it."""

    local: str
    options: ReadOptions
    address: str
    files: dict[str, str] = field(default_factory=dict)
    header: str = ""  # the column names, where the published file has none


_UCI = "https://archive.ics.uci.edu"
_SPAM_WORDS = (
    "make address all 3d our over remove internet order mail receive will people report addresses free business "
    "email you credit your font 000 money hp hpl george 650 lab labs telnet 857 data 415 85 technology 1999 parts "
    "pm direct cs meeting original project re edu table conference"
)

SOURCES = {
    "mnist": Source(
        "mnist",
        ReadOptions(),
        "https://ossci-datasets.s3.amazonaws.com/mnist/{file}",
        {
            "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
    ),
    "powerplant": Source(
        "uci/powerplant.csv",
        ReadOptions(target="PE"),
        f"{_UCI}/static/public/294/combined+cycle+power+plant.zip",
        {"Folds5x2_pp.xlsx": "ccd490981db2a2f079963b3d9f0aea30d9d338900a0285428dfc6385396f4651"},
    ),
    "infrared": Source(
        "uci/infrared.csv",
        ReadOptions(target="aveOralF", drop=("aveOralM", "SubjectID")),
        "UCI data set 925, as ucimlrepo.fetch_ucirepo(id=925).data.original gives it",
    ),
    "airfoil": Source(
        "uci/airfoil.csv",
        ReadOptions(target="scaled-sound-pressure"),
        f"{_UCI}/static/public/291/airfoil+self+noise.zip",
        {"airfoil_self_noise.dat": "74c75fd71783f1e6b71f8a622b993dc592897a97cd689c5090a07147a1b097b3"},
        "frequency\tattack-angle\tchord-length\tfree-stream-velocity\tsuction-side-displacement-thickness\t"
        "scaled-sound-pressure",
    ),
    "parkinson": Source(
        "uci/parkinson.csv",
        ReadOptions(target="motor_UPDRS", drop=("total_UPDRS", "subject#")),
        f"{_UCI}/static/public/189/parkinsons+telemonitoring.zip",
        {"parkinsons_updrs.data": "f2c7d5025dec4e92e7feae367a5f7ccf58789a10ac6b54bdf15976c599f9dd39"},
    ),
    "concrete": Source(
        "uci/concrete.csv",
        ReadOptions(target="Concrete compressive strength"),
        f"{_UCI}/static/public/165/data.csv",
        {"data.csv": "8d4b15b6fc68cd932d745cbd663d5ceae66dd54422e99c1e4865f2936ab7e2af"},
    ),
    "banknote": Source(
        "uci/banknote.csv",
        ReadOptions(target="class"),
        f"{_UCI}/static/public/267/banknote+authentication.zip",
        {"data_banknote_authentication.txt": "d0539aaed2139ba7a587b3e34fb345ce503ff7d5d33dbf9912d8e195ce425cb9"},
        "variance,skewness,curtosis,entropy,class",
    ),
    "mushroom": Source(
        "uci/mushroom.csv",
        ReadOptions(target="class"),
        f"{_UCI}/static/public/73/mushroom.zip",
        {"agaricus-lepiota.data": "e65d082030501a3ebcbcd7c9f7c71aa9d28fdfff463bf4cf4716a3fe13ac360e"},
        "class,cap-shape,cap-surface,cap-color,bruises,odor,gill-attachment,gill-spacing,gill-size,gill-color,"
        "stalk-shape,stalk-root,stalk-surface-above-ring,stalk-surface-below-ring,stalk-color-above-ring,"
        "stalk-color-below-ring,veil-type,veil-color,ring-number,ring-type,spore-print-color,population,habitat",
    ),
    "spambase": Source(
        "uci/spambase.csv",
        ReadOptions(target="spam"),
        f"{_UCI}/ml/machine-learning-databases/spambase/spambase.data",
        {"spambase.data": "b1ef93de71f97714d3d7d4f58fc9f718da7bbc8ac8a150eff2778616a8097b12"},
        "".join(f"word_freq_{word}," for word in _SPAM_WORDS.split())
        + "".join(f"char_freq_{character}," for character in ";([!$#")
        + "capital_run_length_average,capital_run_length_longest,capital_run_length_total,spam",
    ),
    "adult": Source(
        "uci/adult.csv",
        ReadOptions(target="income"),
        f"{_UCI}/ml/machine-learning-databases/adult/adult.data",
        {"adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"},
        "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
        "capital-gain,capital-loss,hours-per-week,native-country,income",
    ),
    "amazon_polarity": Source(
        "text/amazon_polarity.csv.gz",
        ReadOptions(target="label"),
        "rows of the Hugging Face data set mteb/amazon_polarity, as a CSV with the columns text and label",
    ),
}


def fetch(name: str, *, group: str | None = None) -> Dataset:
    """A data set with its usual target, and without the columns that leak it. `group` is as for --group."""
    if name not in SOURCES:
        raise RiskcertError(f"There is no data set called {name!r}. Choose from {', '.join(SOURCES)}.")
    source = SOURCES[name]
    options = replace(source.options, group=group)
    if (folder := os.environ.get("RISKCERT_DATA")) and (local := Path(folder, source.local)).exists():
        return read_dataset(local, options)
    if not source.files:
        raise RiskcertError(
            f"{name} has no download with a published checksum. Save {source.address} as {source.local} "
            "in a folder, and set RISKCERT_DATA to that folder."
        )
    paths = [_download(name, source, file) for file in source.files]
    if len(paths) > 1:
        return read_dataset(paths[0].parent, options)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, paths[0].name)
        table.write_bytes((source.header and source.header + "\n").encode() + paths[0].read_bytes())
        return read_dataset(table, options)


def _download(name: str, source: Source, file: str) -> Path:
    """pooch keeps the file only if its checksum is right, and checks it again at each use."""
    import pooch

    def download(address: str, output: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=60)(address, output, None)
        if address.endswith(".zip"):  # the published checksum is of the file inside
            Path(output).write_bytes(_member(open_zip(Path(output).read_bytes()), file, source.files[file]))

    address = source.address.format(file=file)
    cache = Path(os.environ.get("RISKCERT_CACHE") or pooch.os_cache("riskcert"), name)
    try:
        return Path(pooch.retrieve(address, source.files[file], fname=file, path=cache, downloader=download))
    except (OSError, ValueError) as error:
        cause = "it does not match its published checksum" if "hash of downloaded" in str(error) else str(error)[:200]
        raise RiskcertError(
            f"Could not download {file} from {address}: {cause}. Get it another way and save it as {cache / file}, "
            f"or set RISKCERT_DATA to a folder that holds {source.local}."
        ) from None


def _member(archive: zipfile.ZipFile, file: str, sha256: str) -> bytes:
    with damaged("a zip file"):
        for name in archive.namelist():
            if PurePosixPath(name).name == file and hashlib.sha256(data := archive.read(name)).hexdigest() == sha256:
                return data
    raise RiskcertError("no file in it matches the published checksum")
