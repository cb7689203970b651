import shlex
from pathlib import Path

import click

from dropless.context import stack_settings
from dropless.options import folder_option
from stack.systemd import unit_text

SYSTEM_UNITS = Path("/etc/systemd/system")


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write it, or - to print it.  [default: dropless.service in the stack's folder]",
)
@folder_option
def systemd(output: Path | None) -> None:
    """Write a systemd unit that starts the stack at boot, as the owner of its folder."""
    settings = stack_settings()
    text = unit_text(settings)
    if output == Path("-"):
        print(text, end="")
        return
    path = (output or settings.folder / "dropless.service").absolute()
    path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}. To hand the stack over to systemd:")
    print(f"  dropless down --dir {shlex.quote(str(settings.folder))}")
    if path.parent != SYSTEM_UNITS:
        print(f"  sudo install -m 644 {shlex.quote(str(path))} {SYSTEM_UNITS}/")
    print(f"  sudo systemctl enable --now {shlex.quote(path.name)}")
