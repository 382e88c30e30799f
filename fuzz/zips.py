"""Makes a ZIP file from an input. Checksums would stop most changes to one at the door, so there are two forms."""

import io
import warnings
import zipfile


def packed(data, members=None):
    """Return `data` if it is a ZIP. Otherwise each line is `MODE NAME:OFFSET:TEXT`, and adds or alters a member."""
    if data.startswith(b"PK"):
        return data
    entries = {(name, 0o100644): content for name, content in (members or {}).items()}
    for line in data.split(b"\n")[:64]:
        mode, _, rest = line.partition(b" ")
        name, offset, text = [*rest.split(b":", 2), b"", b""][:3]
        key = name.decode(errors="replace"), _number(mode, 8)
        earlier, at = entries.get(key, b""), _number(offset, 10)
        entries[key] = earlier[:at] + text + (earlier[at + len(text) :] if text else b"")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, warnings.catch_warnings(action="ignore"):
        for (name, mode), content in entries.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            archive.writestr(member, content)
    return file.getvalue()


def _number(digits, base):
    try:
        return int(digits, base) & 0xFFFF
    except ValueError:
        return 0
