"""Read one image, a folder of images, or one subfolder of images for each class."""

import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import damaged, visible
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.wording import counted, listed

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")
# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_GREY = ("1", "L", "LA", "I;16", "I;16B", "I;16L", "I", "F")
_TURNED = (5, 6, 7, 8)  # EXIF orientations that swap width and height

Size = tuple[int, int]


def read_images(path: Path, size: Size | None, shape: Sequence[int] | None) -> RawArrays:
    """`size` is the width and height that the user asks for, and `shape` that of a trained model's images."""
    if path.is_file():
        return _load(path.parent, [path], None, size, shape)
    folders = {entry.name.lower(): entry for entry in visible(path) if entry.is_dir()}
    if "train" in folders and set(folders) <= {"train", "test", "val", "valid", "validation"}:
        raw = _read_folder(folders["train"], size, shape)
        if raw.y is not None:  # otherwise "train" is a class, as beside "car"
            held_out = next((folders[name] for name in sorted(folders) if name != "train"), None)
            test = held_out and _read_folder(held_out, None, raw.X.shape[1:])
            raw.test = test if test and test.y is not None else None
            tested = f", and {held_out.name!r} is the test set" if held_out and raw.test else " alone"
            raw.notes.append(f"Read the subfolder 'train'{tested}.")
            return raw
    return _read_folder(path, size, shape)


def _read_folder(folder: Path, size: Size | None, shape: Sequence[int] | None) -> RawArrays:
    files = list(_walk(folder, depth=8))
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not images:
        names = [file.relative_to(folder).as_posix() for file in files]
        raise RiskcertError(
            "A folder must hold IDX files, Parquet parts or one subfolder of images for each class. "
            + (f"To read one of its files ({listed(names)}), name that file." if files else "This one is empty.")
        )
    parts = [file.relative_to(folder).parts for file in images]
    loose = [names[0] for names in parts if len(names) == 1]
    if loose and len(loose) < len(images):
        raise RiskcertError(f"Images lie beside the class subfolders: {listed(loose)}. Move each into its class.")
    labels = None if loose else np.array([_printable(names[0]) for names in parts])
    raw = _load(folder, images, labels, size, shape)
    if others := [_printable(file.name) for file in files if file.suffix.lower() not in SUFFIXES]:
        raw.notes.append(f"Ignored {counted(len(others), 'file')} in no known image format: {listed(others)}.")
    return raw


def _printable(name: str) -> str:
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="replace"))


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if not depth:
        raise RiskcertError("Its subfolders are nested past the limit of 8. Look for a link that forms a loop.")
    for entry in visible(folder):
        if entry.is_dir():
            yield from _walk(entry, depth - 1)
        else:
            yield entry


@contextmanager
def _opened(file: Path, name: str) -> Iterator[Image.Image]:
    too_large = RiskcertError(f"It has more pixels than the limit of {limits.MAX_IMAGE_PIXELS:,}. Scale it down.")
    try:
        with damaged("an image"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about sizes that are refused below, and about odd metadata
            try:
                image = Image.open(file, formats=_FORMATS)
            except Image.DecompressionBombError:
                raise too_large from None
            with image:
                if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                    raise too_large
                yield image
    except RiskcertError as error:
        raise RiskcertError(f"{name}: {error}") from None


def _load(
    folder: Path, files: list[Path], y: np.ndarray | None, size: Size | None, shape: Sequence[int] | None
) -> RawArrays:
    names = tuple(_printable(file.relative_to(folder).as_posix()) for file in files)
    sizes, colour = [], False
    for file, name in zip(files, names, strict=True):
        with _opened(file, name) as image:
            # Asking a PNG for its orientation would decode it.
            turned = (image.format != "PNG" or "exif" in image.info) and image.getexif().get(0x0112) in _TURNED
            sizes.append((image.height, image.width) if turned else image.size)
            colour = colour or image.mode not in _GREY
    if shape is not None and len(shape) >= 2 and tuple(shape[2:]) in ((), (3,)):
        size, colour = (shape[1], shape[0]), len(shape) == 3
    elif size is None:
        size = sizes[0]
        if odd := next((at for at, other in enumerate(sizes) if other != size), None):
            raise RiskcertError(
                f"Images differ in size: {names[0]!r} is {size[0]} x {size[1]} and {names[odd]!r} is "
                f"{sizes[odd][0]} x {sizes[odd][1]}. Scale them all with --image-size WIDTH HEIGHT."
            )
    if min(size) < 1:
        raise RiskcertError("--image-size needs a width and a height of at least 1.")
    if (total := len(files) * size[0] * size[1] * (3 if colour else 1)) > limits.MAX_BYTES:
        raise RiskcertError(
            f"The images take {total:,} bytes in memory, and the limit is {limits.MAX_BYTES:,}. "
            "Scale them down with --image-size WIDTH HEIGHT."
        )
    X = np.empty((len(files), size[1], size[0], *([3] if colour else [])), np.uint8)
    for at, (file, name) in enumerate(zip(files, names, strict=True)):
        with _opened(file, name) as image:
            X[at] = _pixels(image, size, colour)
    scaled = sum(other != size for other in sizes)
    notes = [f"Scaled {counted(scaled, 'image')} to {size[0]} x {size[1]} pixels."] if scaled else []
    return RawArrays(X, y, {"format": "images"}, notes=notes, files=names)


def _pixels(image: Image.Image, size: Size, colour: bool) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise RiskcertError("Its pixels are not 8 or 16 bits deep. Save the images in an npz.")
        image = Image.fromarray((values >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if colour else "L")
    return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BILINEAR))
