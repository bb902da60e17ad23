"""Read one image, a folder of images, or one subfolder of images for each class."""

import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.files import damaged, visible
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.record import Reading
from riskcert.io.sources.wording import counted, listed

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")
# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_GREY = ("1", "L", "LA", "I;16", "I;16B", "I;16L", "I", "F")
_TURNED = (5, 6, 7, 8)  # EXIF orientations that swap width and height

Size = tuple[int, int]


@dataclass(frozen=True)
class _Form:
    """What the images must become. None leaves it to them."""

    size: Size | None  # the width and height that the user asks for
    shape: Sequence[int] | None  # of a trained model's images
    bits: int | None  # that a 16-bit image uses
    rules: int


def read_images(path: Path, options: ReadOptions, reading: Reading | None) -> RawArrays:
    """`reading` gives the shape and depth of a trained model's images."""
    form = _Form(options.image_size, None, None, options.rules)
    if reading is not None:
        form = replace(form, shape=reading.get("shape"), bits=reading.get("bits") or 16)
    form = replace(form, bits=16) if options.rules == 1 else form
    if path.is_file():
        return _load(path.parent, [path], None, form)
    folders = {entry.name.lower(): entry for entry in visible(path) if entry.is_dir()}
    if "train" in folders and set(folders) <= {"train", "test", "val", "valid", "validation"}:
        raw = _read_folder(folders["train"], form)
        if raw.y is not None:  # otherwise "train" is a class, as beside "car"
            held_out = next((folders[name] for name in sorted(folders) if name != "train"), None)
            test = held_out and _read_folder(held_out, _Form(None, raw.X.shape[1:], raw.bits or 16, form.rules))
            raw.test = test if test and test.y is not None else None
            tested = f", and {held_out.name!r} is the test set" if held_out and raw.test else " alone"
            raw.notes.append(f"Read the subfolder 'train'{tested}.")
            return raw
    return _read_folder(path, form)


def _read_folder(folder: Path, form: _Form) -> RawArrays:
    files = list(_walk(folder, 8, form.rules))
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
    raw = _load(folder, images, labels, form)
    if others := [_printable(file.name) for file in files if file.suffix.lower() not in SUFFIXES]:
        raw.notes.append(f"Ignored {counted(len(others), 'file')} in no known image format: {listed(others)}.")
    return raw


def _printable(name: str) -> str:
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="replace"))


def _walk(folder: Path, depth: int, rules: int) -> Iterator[Path]:
    if not depth:
        raise RiskcertError("Its subfolders are nested past the limit of 8. Look for a link that forms a loop.")
    for entry in visible(folder, rules):
        if entry.is_dir():
            yield from _walk(entry, depth - 1, rules)
        else:
            yield entry


@contextmanager
def _opened(file: Path, name: str, rules: int) -> Iterator[Image.Image]:
    too_large = RiskcertError(f"It has more pixels than the limit of {limits.MAX_IMAGE_PIXELS:,}. Scale it down.")
    try:
        with damaged("an image"), warnings.catch_warnings(), file.open("rb") as stream:
            warnings.simplefilter("ignore")  # about sizes that are refused below, and about odd metadata
            try:
                # Given a path, Pillow scrambles an uncompressed TIFF that is on its side.
                image = Image.open(stream if rules > 1 else file, formats=_FORMATS)
            except Image.UnidentifiedImageError:
                raise RiskcertError("It cannot be read as an image. Save or download it again.") from None
            except Image.DecompressionBombError:
                raise too_large from None
            with image:
                if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                    raise too_large
                yield image
    except RiskcertError as error:
        raise RiskcertError(f"{name}: {error}") from None


def _load(folder: Path, files: list[Path], y: np.ndarray | None, form: _Form) -> RawArrays:
    names = tuple(_printable(file.relative_to(folder).as_posix()) for file in files)
    size, shape = form.size, form.shape
    sizes, paged, colour, brightest = [], [], False, -1
    for file, name in zip(files, names, strict=True):
        with _opened(file, name, form.rules) as image:
            sizes.append(_upright_size(image))
            colour = colour or image.mode not in _GREY
            paged += [name] if image.format != "MPO" and getattr(image, "is_animated", False) else []
            if image.mode.startswith("I"):
                brightest = max(brightest, int(np.asarray(image).max()))
    bits = form.bits or next((bits for bits in (8, 10, 12, 14) if 0 <= brightest < 1 << bits), 16)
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
        with _opened(file, name, form.rules) as image:
            X[at] = _pixels(image, size, colour, bits)
    scaled = sum(other != size for other in sizes)
    notes = [f"Scaled {counted(scaled, 'image')} to {size[0]} x {size[1]} pixels."] if scaled else []
    if paged:
        notes.append(f"Read only the first page or frame of {listed(paged)}. Save the others as images of their own.")
    if brightest >= 0 and (bits < 16 or brightest < 1 << 14):
        notes.append(f"The 16-bit images reach {brightest:,}, and {(1 << bits) - 1:,} or more was read as white.")
    elif X.max() < 16:
        notes.append("Every image is nearly black. If they use few of their bits, scale them to the full range.")
    return RawArrays(X, y, {"format": "images"}, notes=notes, files=names, bits=bits if bits < 16 else None)


def _upright_size(image: Image.Image) -> Size:
    # Some versions of Pillow turn a TIFF's size themselves. Asking a PNG for its orientation would decode it.
    tags = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
    width, height = (tags[0x0100], tags[0x0101]) if image.format == "TIFF" else image.size
    return (height, width) if tags.get(0x0112) in _TURNED else (width, height)


def _pixels(image: Image.Image, size: Size, colour: bool, bits: int) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise RiskcertError("Its pixels are not 8 or 16 bits deep. Save the images in an npz.")
        image = Image.fromarray(np.minimum(values >> (bits - 8), 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if colour else "L")
    return np.asarray(image if image.size == size else image.resize(size, Image.Resampling.BILINEAR))
