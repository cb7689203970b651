"""Payloads in the manner of many device families, with invented values, for inference to meet cold."""
# ruff: noqa: E501

from typing import NamedTuple

AT = "2026-03-01T10:00:00Z"


class Unseen(NamedTuple):
    topic: str
    payload: str
    values: list  # Each must turn up in a column.
    time: str | None = None  # The first row's, in Europe/Berlin where the payload has no offset.
    rows: int = 1


UNSEEN = {
    "ha-statestream": Unseen("homeassistant/sensor/attic/state", '"21.4"', [21.4]),
    "ha-event": Unseen("ha/events", '{"event_type":"state_changed","event_data":{"entity_id":"sensor.attic","new_state":{"state":"21.4","attributes":{"unit_of_measurement":"°C"},"last_changed":"2026-02-27T08:00:00+00:00","last_updated":"2026-03-01T10:00:00+00:00"}}}', [21.4, "sensor.attic"], AT),
    "homie": Unseen("homie/hall-1/light/color", "255,128,0", [255, 128, 0]),
    "zwave-js": Unseen("zwave/hall/nodeID_7/49/0/Air_temperature", '{"time":1772359200000,"value":20.5}', [20.5], AT),
    "open-mqtt-gateway": Unseen("home/OMG_ESP32/BTtoMQTT/A4C138001122", '{"id":"A4:C1:38:00:11:22","rssi":-81,"brand":"Xiaomi","model":"LYWSD03MMC","tempc":21.3,"hum":44,"volt":2.91}', [-81, 21.3, 44, 2.91]),
    "meshtastic": Unseen("msh/EU_868/2/json/LongFast/!7efeee00", '{"channel":0,"from":2130636288,"id":1692918436,"payload":{"air_util_tx":0.8,"battery_level":93,"voltage":4.07},"sender":"!7efeee00","timestamp":1772359200,"to":4294967295,"type":"telemetry"}', [0.8, 93, 4.07, 2130636288], AT),
    "aws-shadow": Unseen("$aws/things/pump-4/shadow/update/accepted", '{"state":{"reported":{"rpm":1450,"mode":"auto"}},"metadata":{"reported":{"rpm":{"timestamp":1772359100},"mode":{"timestamp":1772359100}}},"version":88,"timestamp":1772359200}', [1450, "auto"], AT),
    "opc-ua-pubsub": Unseen("opcua/json/data/plc-1", '{"MessageId":"32235546","MessageType":"ua-data","Messages":[{"DataSetWriterId":1,"Timestamp":"2026-03-01T10:00:00Z","Payload":{"Speed":{"Value":12.5,"SourceTimestamp":"2026-03-01T09:59:59Z"},"Count":{"Value":77,"SourceTimestamp":"2026-03-01T09:59:59Z"}}}]}', [12.5, 77], "2026-03-01T09:59:59Z", 2),
    "opc-publisher": Unseen("plant/opc", '[{"NodeId":"ns=2;s=Temp","Value":{"Value":81.5,"SourceTimestamp":"2026-03-01T10:00:00.0000000Z"}},{"NodeId":"ns=2;s=Run","Value":{"Value":true,"SourceTimestamp":"2026-03-01T10:00:00.0000000Z"}}]', [81.5, "ns=2;s=Run"], AT, 2),
    "sensor-community": Unseen("airrohr/1234567", '{"esp8266id":"1234567","software_version":"NRZ-2024-135","sensordatavalues":[{"value_type":"SDS_P1","value":"14.20"},{"value_type":"SDS_P2","value":"7.85"}]}', [14.2, 7.85, "SDS_P1"], None, 2),
    "ecowitt": Unseen("ecowitt/roof", "PASSKEY=00AA&stationtype=GW1100A_V2.3.1&dateutc=2026-03-01+11%3A00%3A00&tempf=41.2&humidity=88&baromrelin=29.921", [41.2, 88, 29.921], AT),
    "weewx": Unseen("weather/loop", '{"dateTime":"1772359200.0","outTemp_C":"5.1","windSpeed_kph":"0.0","windDir":"None","usUnits":"16.0"}', [5.1, 0], AT),
    "dsmr": Unseen("dsmr/json", '{"id":"88412","timestamp":"2026-03-01T10:00:00Z","electricity_delivered_1":"4512.331","extra_device_timestamp":"2026-03-01T09:55:00Z"}', [4512.331], AT),
    "wmbusmeters": Unseen("wmbusmeters/tap", '{"media":"cold water","id":"00412345","total_m3":6.408,"target_date":"2026-02-28","meter_datetime":"2026-03-01 10:47","timestamp":"2026-03-01T10:00:00Z"}', ["00412345", 6.408], AT),
    "emonhub": Unseen("emonhub/rx/10/values", "412,-38,0,229.81", [412, -38, 229.81]),
    "space-separated": Unseen("lab/bench/raw", "21.5 40.25 1013", [21.5, 40.25, 1013]),
    "arduino-labels": Unseen("shed/env", "T:21.5,H:40,P:1013.2", [21.5, 40, 1013.2]),
    "spaced-labels": Unseen("shed/env", "Temperature: 21.5 C, Humidity: 40 %", [21.5, 40]),
    "semicolon-pairs": Unseen("plc/7", "temp=21,5;state=RUN;ts=1772359200", [21.5, "RUN"], AT),
    "logfmt": Unseen("app/metrics", 'ts=2026-03-01T10:00:00Z level=3.5 note="tank is low"', [3.5, "tank is low"], AT),
    "ini-lines": Unseen("ups/1", "LINEV = 231.0\r\nBCHARGE = 100\r\nSTATUS = ONLINE\r\n", [231, 100, "ONLINE"]),
    "csv-header": Unseen("logger/3", "time;flow;pressure\r\n2026-03-01 11:00:00;12,5;3,41\r\n2026-03-01 11:00:10;12,75;3,38\r\n", [12.5, 3.38], AT, 2),
    "date-and-clock": Unseen("logger/4", '{"date":"2026-03-01","time":"11:00:00","kw":4.5}', [4.5], AT),
    "day-first": Unseen("logger/5", '{"time":"25/02/2026 11:00:00","kw":4.5}', [4.5], "2026-02-25T10:00:00Z"),
    "month-first": Unseen("logger/6", '{"time":"2/25/2026 1:05:00 PM","kw":4.5}', [4.5], "2026-02-25T12:05:00Z"),
    "compact-time": Unseen("logger/7", '{"time":"20260301110000","kw":4.5}', [4.5], AT),
    "http-date": Unseen("logger/8", '{"date":"Sun, 01 Mar 2026 10:00:00 GMT","kw":4.5}', [4.5], AT),
    "go-time": Unseen("logger/9", '{"time":"2026-03-01 11:00:00.5 +0100 CET","kw":4.5}', [4.5], "2026-03-01T10:00:00.5Z"),
    "java-time": Unseen("logger/10", '{"time":"2026-03-01T11:00:00+01:00[Europe/Berlin]","kw":4.5}', [4.5], AT),
    "dotnet-time": Unseen("logger/11", '{"time":"/Date(1772359200000)/","kw":4.5}', [4.5], AT),
    "protobuf-time": Unseen("logger/12", '{"timestamp":{"seconds":1772359200,"nanos":250000000},"kw":4.5}', [4.5], "2026-03-01T10:00:00.25Z"),
    "uptime-millis": Unseen("esp/1", '{"ts":912345,"adc":512}', [912345, 512]),
    "json-lines": Unseen("batch/1", '{"ts":1772359200,"v":1.5}\n{"ts":1772359260,"v":1.75}\n', [1.5, 1.75], AT, 2),
    "pairs-array": Unseen("batch/2", '{"name":"level","data":[[1772359200,1.5],[1772359260,1.75]]}', [1.5, 1.75], AT, 2),
    "parallel-arrays": Unseen("batch/3", '{"ts":[1772359200,1772359260],"level":[1.5,1.75]}', [1.5, 1.75], AT, 2),
    "time-as-key": Unseen("batch/4", '{"2026-03-01T10:00:00Z":{"kw":1.5},"2026-03-01T10:01:00Z":{"kw":1.75}}', [1.5, 1.75], AT, 2),
    "bare-array": Unseen("plc/regs", "[512,0,65535,17]", [512, 65535, 17]),
    "waveform": Unseen("vib/1", '{"ts":1772359200,"rate":800,"x":[' + ",".join(str(n / 8) for n in range(40)) + "]}", [800, 4.875], AT, 40),
    "telegraf-json": Unseen("telegraf/host-1/cpu", '{"fields":{"usage_idle":97.5},"name":"cpu","tags":{"cpu":"cpu0","host":"host-1"},"timestamp":1772359200}', [97.5, "cpu0"], AT),
    "collectd": Unseen("collectd/pi/load/load", "1772359200.000:0.15:0.2:0.31\0", [0.15, 0.31], AT),
    "graphite": Unseen("metrics/plain", "shed.temp 21.5 1772359200\nshed.hum 40 1772359200\n", [21.5, 40, "shed.hum"], AT, 2),
    "ultralight": Unseen("ul/key/motion001/attrs", "t|15.5|h|40", [15.5, 40]),
    "cayenne": Unseen("v1/u/things/c1/data/3", "temp,c=20.7", [20.7]),
    "nmea": Unseen("boat/gps", "$GPGGA,100000,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47", [4807.038, 545.4, 1131]),
    "signal-k": Unseen("signalk/delta", '{"context":"vessels.self","updates":[{"timestamp":"2026-03-01T10:00:00Z","values":[{"path":"navigation.speedOverGround","value":3.85},{"path":"environment.depth.belowKeel","value":12.5}]}]}', [3.85, 12.5], AT, 2),
    "ocpp": Unseen("ocpp/cp-1/in", '[2,"19223201","MeterValues",{"connectorId":1,"meterValue":[{"timestamp":"2026-03-01T10:00:00Z","sampledValue":[{"value":"7412.5","measurand":"Energy.Active.Import.Register","unit":"Wh"},{"value":"15.9","measurand":"Current.Import","unit":"A"}]}]}]', [7412.5, 15.9], AT, 2),
    "chirpstack-v3": Unseen("application/3/device/0200000000000b12/event/up", '{"devEUI":"AgAAAAAACxI=","rxInfo":[{"time":"2026-03-01T10:00:00Z","rssi":-90,"loRaSNR":7.5}],"fCnt":10,"objectJSON":"{\\"level\\":1.25}"}', [1.25, -90], AT),
    "particle": Unseen("particle/e00fce68/env", '{"event":"env","data":"{\\"t\\":21.5}","published_at":"2026-03-01T10:00:00.000Z","coreid":"e00fce68"}', [21.5], AT),
    "cumulocity": Unseen("te/device/main///m/env", '{"time":"2026-03-01T10:00:00Z","c8y_Temperature":{"T":{"value":21.5,"unit":"C"}},"c8y_Humidity":{"H":{"value":40,"unit":"%RH"}}}', [21.5, 40], AT),
    "ebusd": Unseen("ebusd/bai/Status01", '{"0":{"name":"temp1","value":41.5},"1":{"name":"temp1","value":38.0},"2":{"name":"pumpstate","value":"off"}}', [41.5, 38, "off"], None, 3),
    "frigate": Unseen("frigate/stats", '{"cameras":{"yard":{"camera_fps":5.1,"pid":412},"door":{"camera_fps":4.9,"pid":413}},"service":{"uptime":86400,"last_updated":1772359200}}', [5.1, 4.9, 86400], AT),
    "bambu": Unseen("device/01S00A000000001/report", '{"print":{"nozzle_temper":219.8,"wifi_signal":"-52dBm","mc_percent":41,"gcode_start_time":"1772350000","ams":{"ams":[{"id":"0","humidity":"4","temp":"24.5"}]}}}', [219.8, -52, 24.5]),
    "with-unit": Unseen("cellar/temp", "11.8 °C", [11.8]),
    "sentence": Unseen("door/log", "Door 3 opened, then closed", ["Door 3 opened, then closed"]),
    "bare-time": Unseen("car/last_trip", "2026-02-20T08:00:00Z", ["2026-02-20T08:00:00Z"]),
    "hex-frame": Unseen("lora/raw", "00E1045A", ["00E1045A"]),
    "bare-boolean": Unseen("pump/running", "true", ["true"]),
    "thousands": Unseen("meter/2", '{"kwh":"12,345.6","de":"12.345,6"}', [12345.6]),
    "unicode-keys": Unseen("工場/炉 1", '{"温度":643.5,"湿度":12,"":3,"a.b":4,"x{y}":5,"it\'s \\"q\\"":6,"$":7,"@":8}', [643.5, 12, 3, 4, 5, 6, 7, 8]),
    "serviced": Unseen("lift/2", '{"lastService":"2025-11-02T09:00:00Z","trips":412}', [412]),
    "two-lists": Unseen("hub/1", '{"ts":1772359200,"analog":[{"name":"ai1","value":4.25}],"digital":[{"name":"di1","value":1},{"name":"di2","value":0}]}', [4.25, 1, 0], AT, 2),
    "xml": Unseen("cc/1", "<msg><tmpr>18.7</tmpr><ch1><watts>00345</watts></ch1></msg>", ["<msg><tmpr>18.7</tmpr><ch1><watts>00345</watts></ch1></msg>"]),
}  # fmt: skip
