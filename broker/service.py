"""The service beside Mosquitto. It never starts or stops it."""

import threading

from prometheus_client import CollectorRegistry, Gauge

from broker import certificates
from broker.devices import require_managed_broker
from broker.enforcing import Enforcer
from broker.link import Link
from core.registry import Follower
from core.settings import Settings


class Broker:
    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        require_managed_broker(settings)
        self._follower = Follower(settings, "broker", settings.broker.name)
        self._link = Link(settings, settings.broker.service_login)
        self._enforcer = enforcer = Enforcer(settings, self._follower, self._link)
        if enforcer.certificate:
            Gauge(
                "dropless_broker_certificate_expiry_timestamp_seconds",
                "When the certificate that devices are shown expires.",
                registry=registry,
            ).set_function(lambda: certificates.expiry(str(enforcer.certificate)).timestamp())

    def run(self, stop: threading.Event) -> None:
        following = threading.Thread(target=self._follower.run, args=[stop], daemon=True)
        following.start()
        with self._link:
            while not stop.is_set():
                if not following.is_alive():
                    raise RuntimeError("the registry's follower has crashed")
                self._follower.changed.clear()
                if self._follower.tried.is_set():
                    self._enforcer.step()
                self._follower.changed.wait(0.2)

    def health(self) -> dict[str, object]:
        problem = self._enforcer.problem or self._follower.problem
        return {"ok": False, "problem": problem} if problem else {"ok": True}
