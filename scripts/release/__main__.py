"""The commands: `python -m scripts.release build`, `sign` and `verify`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from remit.core.errors import RemitError, UsageError
from remit.lifecycle import releases
from scripts.release import bundles, packages

app = App("python -m scripts.release", version_flags=(), default_parameter=Parameter(negative=()))


@app.command
def build(
    folder: Path,
    /,
    *,
    key: Path | None = None,
    extras: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    repository: Path = Path(),
) -> None:
    """Build a release of the last commit.

    Parameters
    ----------
    folder
        Where it goes. It must not be there yet.
    key
        An SSH key to sign it with. Without one, run `sign` later.
    extras
        Those that the offline bundle should hold too.
    repository
        The clone to build from.
    """
    if folder.exists():
        raise UsageError(f"{folder} is there already", "Remove it, or choose another.")
    with tempfile.TemporaryDirectory() as temporary:
        made, unpacked, fetched = (Path(temporary, name) for name in ("made", "unpacked", "fetched"))
        source = packages.export(repository, Path(temporary))
        wheel = packages.build(source, made, unpacked)
        for each in bundles.build(source, wheel, sorted(set(extras)), made, fetched):
            if not each.texts:
                print(f"{each.name} has no licence text in its wheel. It states: {each.licence}.", file=sys.stderr)
        sums = "".join(f"{releases.checksum(path)}  {path.name}\n" for path in sorted(made.iterdir()))
        (made / releases.SUMS).write_text(sums)
        shutil.copytree(made, folder)
    print(f"Built {folder} from {source.commit}.")
    if key:
        sign(folder, key=key)


@app.command
def sign(folder: Path, /, *, key: Path) -> None:
    """Sign a release's checksums, and verify it.

    Parameters
    ----------
    folder
        What `build` wrote.
    key
        A private key with its .pub file beside it, or the .pub file of a key that ssh-agent holds.
    """
    argv = [releases.ssh_keygen(), "-q", "-Y", "sign", "-f", str(key), "-n", releases.NAMESPACE]
    sums = (folder / releases.SUMS).read_bytes()
    done = subprocess.run(argv, input=sums, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise RemitError(f"ssh-keygen could not sign with {key}")
    (folder / releases.SIGNATURE).write_bytes(done.stdout)
    try:
        verify(folder, key=key if key.suffix == ".pub" else key.with_name(f"{key.name}.pub"))
    except (RemitError, OSError):
        (folder / releases.SIGNATURE).unlink()
        raise


@app.command
def verify(folder: Path, /, *, key: Path) -> None:
    """Fail unless a folder holds exactly the files that were signed.

    Parameters
    ----------
    folder
        The release.
    key
        The signer's public key.
    """
    print(f"{folder} holds exactly the {len(releases.verify(folder, key))} files that {key} signed.")


if __name__ == "__main__":
    try:
        app()
    except (RemitError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
