import click

from core import DroplessError
from dropless.context import stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import json_text, shown
from stack.logs import follow, last_lines, log_files


@click.command()
@click.argument("services", nargs=-1)
@click.option(
    "-n", "--lines", type=click.IntRange(0), default=20, show_default=True, help="For each service."
)
@click.option("-f", "--follow", "following", is_flag=True, help="Keep showing new lines.")
@folder_option
@json_option
def logs(services: tuple[str, ...], lines: int, following: bool, as_json: bool) -> None:
    """Show the end of the logs of SERVICES, or of all."""
    known = log_files(stack_settings())
    if missing := [name for name in services if name not in known]:
        hint = f"there are logs for: {', '.join(known)}" if known else "run: dropless up"
        raise DroplessError(f"{missing[0]!r} has no log", hint=hint)
    chosen = {name: known[name] for name in services or known}
    width = max(map(len, chosen), default=0)

    def show(name: str, line: str) -> None:
        prefix = f"{name:{width}} | " if len(chosen) > 1 else ""
        text = json_text({"service": name, "line": line}) if as_json else prefix + shown(line.expandtabs())
        print(text, flush=True)

    for name, path in chosen.items():
        for line in last_lines(path, lines):
            show(name, line)
    if following:
        for name, line in follow(chosen):
            show(name, line)
