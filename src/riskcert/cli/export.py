"""`riskcert export`: an archive without training rows, or with nothing but its certificate."""

import argparse

from riskcert.cli import flags
from riskcert.cli.flags import add_flags, flag
from riskcert.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flags.ARCHIVE,
        flag("--out FILE", "the new archive, which can be verified like the original", required=True),
        flag("--certificate-only", "leave out the model too, for a file that anyone may see"),
        flags.NO_LIMITS,
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output
    from riskcert.io.archive import read_archive, save
    from riskcert.io.archive.loading import restored

    check_output(arguments.out, arguments.file)
    archive = read_archive(arguments.file)
    left = ["the labels, the column names and the counts in the certificate"]
    left += ["the positions of the picked rows in the data"] * bool(archive.certificate.picks)
    left += ["the range and spread of the targets"] * (not archive.certificate.task.is_classification)
    left += ["a histogram of the losses"] * any("losses" in claim.arguments for claim in archive.certificate.claims)
    if arguments.certificate_only or archive.is_certificate_only:
        save(arguments.file, arguments.out, certificate_only=True)
        opening = "with the certificate alone: no model, rows, digests of single rows or answers"
    else:
        model = restored(archive, limits=not arguments.no_limits)
        save(model, arguments.out, rows=False)
        derived = model.predictor_.derived_from_rows()
        digests = "a digest of each row, so short that one unrelated row in 16 matches"
        left = [*derived, *[digests] * bool(read_archive(arguments.out).seen), *left]
        opening = "without training rows"
    say("\n- ".join([f"Wrote {arguments.out}, {opening}. What still derives from the data:", *left]))
    return 0
