"""Makes an offline bundle: remit and the wheels of all that it needs, for this Python on this platform."""

import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from remit.core.errors import UsageError
from remit.lifecycle.releases import this_platform
from scripts.release import contents, wheels
from scripts.release.packages import Source
from scripts.release.programs import run
from scripts.release.wheels import Wheel

_HOW = """\
remit {version} and all that it needs, for {platform}. In this folder, with no network, run one of:

    uv tool install --no-index --find-links wheels '{wanted}'
    python3 -m venv ~/remit && ~/remit/bin/pip install --no-index --find-links wheels '{wanted}'
"""


def build(source: Source, wheel: Path, extras: Sequence[str], into: Path, scratch: Path) -> list[Wheel]:
    """Write the bundle, with its notices and SBOM inside and beside it. Return the others' wheels."""
    own = wheels.read(wheel)
    for extra in (each for each in extras if each not in own.extras):
        raise UsageError(f"remit has no extra {extra!r}", f"Use one of: {', '.join(own.extras)}.")
    brackets = f"[{','.join(extras)}]" if extras else ""
    # The versions are those that the tests ran on. A wheel that was built here could hold this machine's paths.
    options = ("--only-binary", ":all:", "--constraint", source.folder / "requirements-dev.txt", "--dest", scratch)
    run("Fetching the dependencies", sys.executable, "-m", "pip", "download", *options, f"{wheel}{brackets}")
    others = [wheels.read(path) for path in sorted(scratch.glob("*.whl")) if path.name != wheel.name]

    name = f"remit-{own.version}-{this_platform()}"
    beside = {
        f"{name}.notices.txt": contents.notices(own, others).encode(),
        f"{name}.cdx.json": contents.sbom(source, own, others, extras).encode(),
    }
    how = _HOW.format(version=own.version, platform=this_platform(), wanted=f"remit{brackets}")
    with zipfile.ZipFile(into / f"{name}.zip", "w") as archive:

        def add(path: str, data: bytes) -> None:
            member = zipfile.ZipInfo(f"{name}/{path}", source.time.timetuple()[:6])
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data)

        add("INSTALL.txt", how.encode())
        for path, data in beside.items():
            add(path, data)
            (into / path).write_bytes(data)
        for each in (own, *others):
            add(f"wheels/{each.path.name}", each.path.read_bytes())
    return others
