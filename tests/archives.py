"""Edits archives, as an accident or a forger would."""

import hashlib
import json
import zipfile

import safetensors.numpy

from riskcert.data.digest import digest_json


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def edited(path, edit=None, *, arrays=None, reseal=True):
    """A copy with `edit(document)` applied, and `arrays` = (member, edit). A forger also renews every digest."""
    members = members_of(path)
    document = json.loads(members.pop("certificate.json"))
    if arrays:
        stored = {name: array.copy() for name, array in safetensors.numpy.load(members[arrays[0]]).items()}
        arrays[1](stored)
        members[arrays[0]] = safetensors.numpy.save(stored)
    if edit:
        edit(document)
    if reseal:
        del document["seal"]
        document |= {name: document["claims"][0][name] for name in ("bound", "method", "n", "k", "empirical_loss")}
        document["recipe_digest"] = digest_json(document["recipe"])
        document["member_digests"] = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
        document["seal"] = digest_json(document)
    return write_zip(path.with_name("edited.riskcert"), {"certificate.json": json.dumps(document), **members})
