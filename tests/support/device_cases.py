"""Awkward messages in the manner of real devices, with invented values, and the mappings that read them.

All of MAPPINGS can be applied together. A case lists every row that it gives, but only some of the columns.
A row's `time` is given where the device's own is used, and they all lie in 2026.
"""

# ruff: noqa: E501
from typing import NamedTuple

from writer.mapping.builtin import builtin_source

MAPPINGS = {name: builtin_source(name) for name in ("zigbee2mqtt", "shelly", "esphome", "ttn", "senml")} | {
    "tasmota": 'zone = "Europe/Berlin"\n' + builtin_source("tasmota"),
    "radio": """
        topic = "rtl_433/{receiver}/events"
        time = "time"
        zone = "America/Chicago"
        sensor = "{model}/{id}/{channel}"
        [fields]
        temperature = { path = "temperature_F", scale = 0.5555555555555556, offset = -17.77777777777778, unit = "°C" }
        battery_ok = { type = "boolean" }
    """,
    "pumps": """
        topic = "gateway/pumps"
        rows = "{pump}[*]"
        sensor = "{pump}"
        time = { path = "ts", format = "instant" }
        [fields]
        flow = "values.flow"
        lot = { path = "values.lot", type = "text" }
    """,
    "tags": """
        topic = "scada/tags"
        rows = "values[*]"
        keep = { q = true }
        sensor = "id"
        time = { path = ["t", "$.timestamp"], format = "ms" }
        fields.value = { path = "v", or_text = "text" }
    """,
    "trackers": """
        topic = "trackers/{imei}"
        when._type = "location"
        sensor = "{imei}"
        time = { path = "tst", format = "instant" }
        [fields]
        lat = { path = "at", split = ",", part = 0 }
        lon = { path = "at", split = ",", part = 1 }
        supply = { path = "io.66", scale = 0.001, unit = "V" }
    """,
    "hub": """
        topic = "hub/{unit}/events/{properties}"
        time = { path = "{properties?$.ctime}", format = "instant" }
        fields.supply = "supplyTemp"
    """,
    "air": """
        topic = "lines/+"
        format = "influx"
        sensor = "tags.room"
        time = { path = "time", format = "ns" }
        [fields]
        co2 = { path = "fields.co2", type = "integer" }
        note = { path = "fields.note", type = "text" }
    """,
    "tanks": """
        topic = "csv/us"
        format = "delimited"
        when."[0]" = 200
        sensor = "{[1]}/{[2]}"
        time = { path = "[4]", format = "instant" }
        fields.value = "[3]"
    """,
    "firmware": """
        topic = ["yard/{unit}/data", "/yard/{unit}/data"]
        sensor = "{unit}"
        time = { path = "time", format = "instant" }
        [fields]
        level = {}
        unit = { type = "text" }
        humidity = { decimal = "," }
        serial = { type = "integer" }
        octets = { type = "numeric" }
        pressure = "p"
        power = "P"
        order = {}
        load = "load %"
        longest = "outlet_line_temperature_of_the_second_compressor_stage_averaged_over_an_hour"
    """,
    "frames": """
        topic = "spBv1.0/#"
        format = "raw"
    """,
}  # fmt: skip


class Case(NamedTuple):
    name: str
    topic: str
    payload: bytes
    table: str
    rows: list[dict]
    fate: str = "typed"  # As in ingest.messages.


TEN = "2026-04-02T10:00:00Z"

CASES = [
    Case("local-time", "tele/pump-plug/SENSOR", b'{"Time":"2026-04-02T12:00:00","ENERGY":{"TotalStartTime":"2025-01-05T07:00:00","Total":8.25,"Power":61}}', "tasmota", [{"time": TEN, "sensor": "pump-plug/ENERGY", "energy_total": 8.25, "power": 61}]),
    Case("winter-offset", "tele/pump-plug/SENSOR", b'{"Time":"2026-01-02T11:00:00","ENERGY":{"Power":61.5}}', "tasmota", [{"time": "2026-01-02T10:00:00Z", "power": 61.5}]),
    Case("two-channels", "tele/twin/SENSOR", b'{"Time":"2026-04-02T12:00:00","ENERGY":{"Power":[300,12],"Voltage":229}}', "tasmota", [{"time": TEN, "power": 300, "voltage": 229}, {"time": TEN, "sensor": "twin/ENERGY/Power[1]", "value": 12}]),
    Case("bare-nan", "tele/loft/SENSOR", b'{"Time":"2026-04-02T12:00:00","DHT11-02":{"Temperature":nan},"DHT11-05":{"Temperature":7.5},"TempUnit":"C"}', "tasmota", [{"time": TEN, "sensor": "loft/DHT11-05", "temperature": 7.5, "temperature_unit": "C"}]),
    Case("unset-clock", "tele/loft/STATE", b'{"Time":"1970-01-01T00:00:09","UptimeSec":11,"POWER":"OFF","Wifi":{"Signal":-70}}', "tasmota", [{"uptime": 11, "state": "OFF", "wifi_signal": -70}]),
    Case("id-like-a-number", "tele/tank/SENSOR", b'{"DS18B20":{"Id":"000000012E10","Temperature":48.5}}', "tasmota", [{"probe_id": "000000012E10", "temperature": 48.5}]),
    Case("will", "tele/tank/LWT", b"Offline", "tasmota", [{"sensor": "tank", "availability": "Offline"}]),
    Case("missing-brace", "tele/tank/SENSOR", b'{"ENERGY":{"Power":3}', "tasmota", [], "dead_letter"),
    Case("bare-number", "shellies/shelly1pm-C0FFEE/relay/0/power", b"17.25", "shelly", [{"sensor": "shelly1pm-C0FFEE/relay/0", "power": 17.25}]),
    Case("third-word", "shellies/shelly1pm-C0FFEE/relay/0", b"overpower", "shelly", [{"value": None, "text": "overpower"}]),
    Case("keys-name-channels", "shellypro2-c0ffee/events/rpc", b'{"src":"x","method":"NotifyStatus","params":{"ts":1775124000.5,"switch:0":{"id":0,"apower":40.5,"aenergy":{"total":9.5}},"cover:0":{"current_pos":30}}}', "shelly", [{"time": "2026-04-02T10:00:00.5Z", "sensor": "shellypro2-c0ffee/switch:0", "power": 40.5, "energy": 9.5}, {"time": "2026-04-02T10:00:00.5Z", "name": "current_pos", "value": 30}]),
    Case("unicode-levels", "zigbee2mqtt/2. Stock/Büro Süd", b'{"battery":"77.00","humidity":null,"last_seen":"2026-04-02T12:00:00+02:00","temperature":19.5}', "zigbee2mqtt", [{"time": TEN, "sensor": "2. Stock/Büro Süd", "battery": 77, "humidity": None, "temperature": 19.5}]),
    Case("epoch-ms", "zigbee2mqtt/door", b'{"contact":false,"last_seen":1775124000125}', "zigbee2mqtt", [{"time": "2026-04-02T10:00:00.125Z", "contact": False}]),
    Case("availability", "zigbee2mqtt/door/availability", b'{"state":"online"}', "zigbee2mqtt", [{"sensor": "door", "availability": "online"}]),
    Case("inventory", "zigbee2mqtt/bridge/devices", b'[{"date_code":"2024\\u0000"}]', "zigbee2mqtt", [], "empty"),
    Case("negative", "barn/sensor/frost/state", b"-8.5", "esphome", [{"sensor": "barn/frost", "value": -8.5, "text": None}]),
    Case("only-nan", "barn/sensor/frost/state", b"nan", "esphome", [], "empty"),
    Case("no-payload", "barn/sensor/frost/state", b"", "esphome", [], "empty"),
    Case("on-off", "barn/binary_sensor/gate/state", b"ON", "esphome", [{"value": 1, "text": "ON"}]),
    Case("nanosecond-text", "v3/farm@ttn/devices/trough-2/up", b'{"received_at":"2026-04-02T10:00:00.000001999Z","uplink_message":{"f_port":1,"decoded_payload":{"depth":"0.42"},"rx_metadata":[{"rssi":-101,"timestamp":31415},{"rssi":-117}]}}', "ttn", [{"time": "2026-04-02T10:00:00.000001Z", "sensor": "trough-2", "rssi": -101}, {"time": "2026-04-02T10:00:00.000001Z", "sensor": "trough-2/depth", "value": 0.42}]),
    Case("bases-carry", "senml/vat", b'[{"bn":"vat:","bt":1775124000,"bu":"Cel","n":"top","v":31},{"n":"valve","t":5,"vs":"shut"}]', "senml", [{"time": TEN, "name": "vat:top", "unit": "Cel", "value": 31}, {"time": "2026-04-02T10:00:05Z", "name": "vat:valve", "text": "shut"}]),
    Case("shared-topic", "rtl_433/roof/events", b'{"time" : "2026-04-02 05:00:00", "model" : "Probe-T", "id" : 9, "channel" : "A", "battery_ok" : 1, "temperature_F" : 32.000}', "radio", [{"time": TEN, "sensor": "Probe-T/9/A", "temperature": 0, "battery_ok": True}]),
    Case("quoted-epoch", "rtl_433/roof/events", b'{"time":"1775124000","model":"Probe-T","id":10,"battery_ok":0}', "radio", [{"time": TEN, "sensor": "Probe-T/10", "battery_ok": False}]),
    Case("names-as-keys", "gateway/pumps", b'{"Well 1":[{"ts":1775124000000,"values":{"flow":3,"lot":"0042"}},{"ts":1775124001,"values":{"flow":3.5}}],"Well 2":{"values":{"flow":1}}}', "pumps", [{"time": TEN, "sensor": "Well 1", "flow": 3, "lot": "0042"}, {"time": "2026-04-02T10:00:01Z", "flow": 3.5}, {"sensor": "Well 2", "flow": 1}]),
    Case("name-value-list", "scada/tags", b'{"timestamp":1775124001000,"values":[{"id":"Kiln.Temp","v":900,"q":true,"t":1775124000000},{"id":"Kiln.Recipe","v":"bisque","q":true},{"id":"Kiln.Draft","v":0,"q":false}]}', "tags", [{"time": TEN, "sensor": "Kiln.Temp", "value": 900}, {"time": "2026-04-02T10:00:01Z", "text": "bisque"}]),
    Case("split-string", "trackers/351111", b'{"_type":"location","tst":1775124000,"at":"51.2500,-0.7500","io":{"66":12480}}', "trackers", [{"time": TEN, "lat": 51.25, "lon": -0.75, "supply": 12.48}]),
    Case("another-shape", "trackers/351111", b'{"_type":"lwt"}', "trackers", [], "unmapped"),
    Case("time-in-topic", "hub/chiller/events/%24.ctime=2026-04-02T10%3A00%3A00.0000000Z&site=a%20b", b'{"supplyTemp":5.5}', "hub", [{"time": TEN, "supply": 5.5}]),
    Case("influx", "lines/edge", b'air,room=paint\\ booth co2=801i,note="fan off, door open" 1775124000000000000\nair,room=hall co2=420i\n', "air", [{"time": TEN, "sensor": "paint booth", "co2": 801, "note": "fan off, door open"}, {"sensor": "hall", "co2": 420}]),
    Case("csv", "csv/us", b"200,Silo,level,61.5,2026-04-02T10:00:00Z\r\n200,Silo,temp,4,", "tanks", [{"time": TEN, "sensor": "Silo/level", "value": 61.5}, {"sensor": "Silo/temp", "value": 4}]),
    Case("protobuf", "spBv1.0/works/DDATA/edge/saw", b"\x08\xc0\xa2\x00\x12\xff\x00", "frames", [], "empty"),
    Case("trailing-nul", "yard/well/data", b'{"level":2.5}\0', "firmware", [{"level": 2.5}]),
    Case("bom", "yard/well/data", b'\xef\xbb\xbf{"level":2.75}', "firmware", [{"level": 2.75}]),
    Case("bad-byte", "yard/well/data", b'{"level":3.5,"unit":"\xb5m"}', "firmware", [{"level": 3.5, "unit": "\ufffdm"}]),
    Case("decimal-comma", "/yard/well/data", b'{"humidity":"55,25"}', "firmware", [{"humidity": 55.25}]),
    Case("big-integers", "yard/well/data", b'{"time":1775124000123456000,"serial":9007199254740995,"octets":18446744073709551000}', "firmware", [{"time": "2026-04-02T10:00:00.123456Z", "serial": 9007199254740995, "octets": 18446744073709551000}]),
    Case("awkward-keys", "yard/well/data", b'{"time":1775124000000250,"p":6.5,"P":750,"order":12,"load %":40.5,"outlet_line_temperature_of_the_second_compressor_stage_averaged_over_an_hour":70}', "firmware", [{"time": "2026-04-02T10:00:00.00025Z", "pressure": 6.5, "power": 750, "order": 12, "load": 40.5, "longest": 70}]),
    Case("placeholder-time", "yard/well/data", b'{"time":2147483647,"level":1.5}', "firmware", [{"level": 1.5}]),
    Case("one-bad-field", "yard/well/data", b'{"level":"high","p":2}', "firmware", [{"level": None, "pressure": 2}], "dead_letter"),
    Case("unquoted-keys", "yard/well/data", b"{level:2}", "firmware", [], "dead_letter"),
]  # fmt: skip
