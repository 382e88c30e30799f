"""Making Skills to scan and install."""

import zipfile


def front(name="demo", more=""):
    return f"---\nname: {name}\ndescription: Does one thing.\n{more}---\n"


def write_files(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def make_skill(folder, body="Say hello.\n", files=None, name=None):
    return write_files(folder, {"SKILL.md": front(name or folder.name) + body} | (files or {}))


def make_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path
