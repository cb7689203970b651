import sys

import click

from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import print_json, print_table
from stack.querying import run_query


@click.command()
@click.argument("query")
@click.option("--write", is_flag=True, help="Allow changes, and several statements.")
@folder_option
@json_option
def sql(query: str, write: bool, as_json: bool) -> None:
    """Run QUERY, or standard input if QUERY is -. It can only read, unless --write is given."""
    text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if query == "-" else query
    with database(stack_settings()) as connection:
        answer = run_query(connection, text, write=write)
    if as_json:
        print_json(answer.rows)
    else:
        print_table(answer.rows, empty=answer.status or "(no rows)")
