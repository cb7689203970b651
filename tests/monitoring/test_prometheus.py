import subprocess
from pathlib import Path

import pytest
import yaml

from core.settings import Settings
from monitoring import prometheus

ROOT = Path(__file__).parents[2]
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")
ALERTS = yaml.safe_load(prometheus.RULES.read_text())["groups"][0]["rules"]


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_shows_every_alert_firing_and_staying_quiet():
    promtool("test", "rules", RULE_TESTS)
    checks = [
        check for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for check in test["alert_rule_test"]
    ]
    shown = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert shown == {(alert["alert"], firing) for alert in ALERTS for firing in (True, False)}


def test_every_alert_links_to_its_own_runbook_entry():
    for alert in ALERTS:
        page, anchor = alert["annotations"]["runbook_url"].split("#")
        assert anchor == alert["alert"].lower()
        assert f"\n## {alert['alert']}\n" in (ROOT / page).read_text()


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"monitor": {"services_by_name": True}},
        {
            "monitor": {"metrics_bind": "::", "interval_seconds": 300},
            "prometheus": {"alertmanagers": ["a:9093"]},
        },
    ],
)
def test_prometheus_accepts_its_configuration(tmp_path, sections):
    arguments = prometheus.prepare(Settings(folder=tmp_path, **sections))
    promtool("check", "config", arguments[0].removeprefix("--config.file="))


def test_prometheus_stays_on_loopback_when_devices_come_from_the_network(tmp_path):
    arguments = prometheus.prepare(Settings(folder=tmp_path, network={"host": "hub.example"}))
    assert "--web.listen-address=127.0.0.1:9475" in arguments
