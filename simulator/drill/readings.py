"""What a drill's sensors record. A reading follows from its serial number, so any row can be checked."""

from typing import Any

from edge_sensor.protocol import ALARM_CHANNEL

PUMPS = "pumps"  # The mapping, and its table.
CLOCKED = "clocked"  # The type whose time the drill states. The others get theirs from the device's clock.
UNITS = 3


def reading(serial: int, epoch_us: int) -> dict[str, Any]:
    common = {"sensor_id": f"unit-{serial % UNITS}", "value": serial}
    if serial % 200 == 1:
        return common | {"type": "alarm", "channel": ALARM_CHANNEL}
    if serial % 50 == 3:
        return common | {"type": "pump", "channel": PUMPS, "value": {"serial": serial, "flow": flow(serial)}}
    if serial % 2:
        return common | {"type": "free"}
    return common | {"type": CLOCKED, "timestamp": epoch_us + serial}


def flow(serial: int) -> int:
    return serial % 997 + 1


def pumps_mapping(scale: int) -> str:
    """Each change of the mapping has another scale, so a row shows which version made it."""
    return (
        f'name = "{PUMPS}"\ntype = "pump"\n\n[fields]\n'
        'serial = { path = "value.serial", type = "integer" }\n'
        f'flow = {{ path = "value.flow", scale = {scale} }}\n'
    )
