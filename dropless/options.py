"""Options that many commands share."""

import os
from pathlib import Path

import click

DEFAULT_FOLDER = "dropless-stack"


def _remember_folder(context: click.Context, _option: click.Parameter, folder: Path | None) -> None:
    if folder is not None:
        context.meta["folder"] = folder


# It is taken before the command's name or after it.
folder_option = click.option(
    "--dir",
    type=click.Path(file_okay=False, path_type=Path),
    expose_value=False,
    callback=_remember_folder,
    help=f"The stack's folder.  [default: $DROPLESS_DIR, . if it is a stack, else ./{DEFAULT_FOLDER}]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def stack_folder() -> Path:
    chosen = click.get_current_context().meta.get("folder") or os.environ.get("DROPLESS_DIR")
    return Path(chosen or ("." if Path("dropless.toml").exists() else DEFAULT_FOLDER)).resolve()
