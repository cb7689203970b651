import click

from dropless.options import folder_option, json_option, stack_folder
from dropless.printing import print_json
from stack.folder import init_folder, is_stack, parse_setting


@click.command()
@click.option("--free-ports", is_flag=True, help="Choose unused ports in place of the usual ones.")
@click.option(
    "--host", metavar="NAME", help="Open MQTT and HTTP ingest to the network, with TLS for this name."
)
@click.option("--mqtt", metavar="URL", help="Use your own broker: mqtt[s]://user:password@host:port.")
@click.option("--subscribe", metavar="FILTER", multiple=True, help="With --mqtt: ingest these topics.")
@click.option("--exclude", metavar="FILTER", multiple=True, help="Leave these topics out.")
@click.option("--kafka", metavar="HOST:PORT,...", help="Use your own Kafka. Give TLS and SASL with --set.")
@click.option("--postgres", metavar="URL", help="Use your own PostgreSQL, by its libpq URL.")
@click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any setting: writer.processes=2."
)
@folder_option
@json_option
def init(
    free_ports: bool,
    host: str | None,
    mqtt: str | None,
    subscribe: tuple[str, ...],
    exclude: tuple[str, ...],
    kafka: str | None,
    postgres: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Make a stack's folder, with its settings and secrets. An existing one is never changed."""
    flags = {
        "network.host": host,
        "mqtt.url": mqtt,
        "mqtt.subscribe": subscribe,
        "mqtt.exclude": exclude,
        "kafka.servers": kafka,
        "postgres.url": postgres,
    }
    values: dict[str, object] = {key: value for key, value in flags.items() if value}
    values |= dict(map(parse_setting, assignments))
    folder = stack_folder()
    existed = is_stack(folder)
    init_folder(folder, values, free_ports=free_ports)
    if as_json:
        print_json({"folder": folder, "created": not existed})
    elif existed:
        print(f"{folder} is already a stack, and was left as it is.")
    else:
        print(f"Made {folder}. Its settings are in dropless.toml. Start it with: dropless up")
