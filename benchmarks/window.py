"""What a device with no outbox loses when Mosquitto is killed."""

import threading
import time

import paho.mqtt.client as paho

from benchmarks import workload
from benchmarks.comparing import result
from benchmarks.rig import wait_until
from broker.devices import add_devices
from core.postgres import connect
from stack.throwaway import kill, throwaway_stack

MESSAGES, RATE, KILLS = 60_000, 2_000, 6
_STORED = "SELECT count(*), count(DISTINCT value) FROM readings.measurements WHERE type = 'count'"
_WAITS = """
    SELECT percentile_cont(ARRAY[0.5, 0.99]) WITHIN GROUP (
        ORDER BY extract(epoch FROM received_at - (payload_json ->> 'timestamp')::timestamptz) * 1000)
    FROM ingest.messages WHERE received_at < to_timestamp(%s)
"""


def run(scale):
    count = int(MESSAGES * scale)
    with throwaway_stack() as settings, connect(settings) as database:
        (login,) = add_devices(settings, database, ["stock"])
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, "stock", clean_session=False)
        client.username_pw_set(login["username"], login["password"])
        client.connect(login["host"], login["port"])
        client.loop_start()
        wait_until(client.is_connected, "the broker")
        kills = []
        for value in range(count):
            if (
                value and value % (count // (KILLS + 1) + 1) == 0
            ):  # From a thread, so that it strikes under flow.
                kills.append(time.time())
                threading.Thread(target=kill, args=[settings, "mosquitto"], kwargs={"wait": False}).start()
            wait_until(client.is_connected, "the broker", 0.01)
            payload = (
                f'{{"type": "count", "value": {value}, "timestamp": "{workload.timestamp(time.time())}"}}'
            )
            client.publish("devices/stock/t", payload, qos=1)
            time.sleep(1 / RATE)
        client.publish("devices/stock/t", '{"type": "end", "value": 0}', qos=1).wait_for_publish(60)
        wait_until(
            lambda: database.execute("SELECT FROM fleet.series WHERE type = 'end'").rowcount, "the last row"
        )
        client.disconnect()
        time.sleep(1)
        stored, distinct = database.execute(_STORED).fetchone()
        median, p99 = database.execute(_WAITS, [kills[0]]).fetchone()[0]
    return [
        result(
            f"Stock device, Mosquitto killed {len(kills)} times in {count:,} messages",
            f"{count - distinct} lost, {stored - distinct} doubled",
        ),
        result("From publish until the bridge has read it", f"median {median:.1f} ms, p99 {p99:.1f} ms"),
    ]
