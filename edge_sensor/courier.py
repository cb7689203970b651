"""Carries out the Sender's decisions over a link. It runs in the Network's thread."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from edge_sensor.clock import Clock
from edge_sensor.commands import Command, Inbox
from edge_sensor.errors import SensorError
from edge_sensor.http_link import HttpLink
from edge_sensor.link import Link
from edge_sensor.locking import FairLock
from edge_sensor.login import Login
from edge_sensor.mqtt_link import MqttLink
from edge_sensor.network import Network
from edge_sensor.outbox import Outbox
from edge_sensor.sending import Sender

log = logging.getLogger("edge_sensor")

TICK_SECONDS = 10  # For keepalives, and to notice that the clock was set.
CLOCK_POLL_SECONDS = 0.5
MISSES_PER_BROKER = 2  # A broker may be up while its bridge is not.

Handler = Callable[[Any], object]


class Courier:
    def __init__(
        self, login: Login, outbox: Outbox, sender: Sender, network: Network, clock: Clock, clock_wait: float
    ) -> None:
        self._login, self._outbox, self._sender, self._network = login, outbox, sender, network
        self._clock, self._clock_wait, self._clock_deadline = clock, clock_wait, math.inf
        self.lock = FairLock()
        """Guards the outbox and the sender. It is never held while waiting for the network."""
        self.inbox = Inbox()
        self.handler: Handler | None = None
        self.watchers: set[Callable[[], None]] = set()
        """Called, under the lock, when a receipt has come, the link has failed or a command has run."""
        self.connected = self.closed = self.handling = False
        self.problem: str | None = None
        self._link: Link | None = None
        self._paused = self._woken = False
        self._in_handler: tuple[threading.Thread, str] | None = None
        self._broker = 0
        self._connect_at = self._tick_at = 0.0
        self._timer_at = math.inf

    def wake(self) -> None:
        """From any thread."""
        if not self._woken:
            self._woken = True
            self._network.soon(self._work)

    def set_paused(self, paused: bool) -> None:
        self._paused, self._connect_at = paused, 0
        if paused and self._link is not None:
            self._drop_link()
        self._work()

    def close(self) -> None:
        """From any thread, under the lock."""
        self.closed = True
        if self._in_handler is not None and self._in_handler[0] is threading.current_thread():
            self._outbox.remember_run(self._in_handler[1])
        self._outbox.close()
        self._notify()

    def _notify(self) -> None:
        for watcher in self.watchers:
            watcher()

    def link_up(self) -> None:
        if self.problem is not None:
            log.info("%s is connected again", self._login.device)
        self.connected, self.problem = True, None
        with self.lock:
            self._sender.connected(time.monotonic())
        self._work()

    def link_down(self, problem: str, retry_after: float = 0) -> None:
        if problem != self.problem:
            log.warning("%s is offline, and keeps its readings: %s", self._login.device, problem)
        self.problem = problem
        self._broker = (self._broker + 1) % len(self._login.brokers)
        self._connect_at = time.monotonic() + self._drop_link(retry_after)
        self._work()

    def _drop_link(self, retry_after: float = 0) -> float:
        if self._link is not None:
            self._link.close()
        self._link, self.connected, self._clock_deadline = None, False, math.inf
        with self.lock:
            self._notify()
            return self._sender.disconnected(time.monotonic(), retry_after)

    def link_heard(self, receipts: list[str], commands: list[bytes]) -> None:
        now = time.monotonic()
        for payload in commands:
            self.inbox.put(payload, now)
        with self.lock:
            if receipts and not self.closed:
                self._sender.receipts(receipts, now)
                if self.connected and not self._sender.misses:
                    self.problem = None
                self._notify()
        self._work()

    def _work(self) -> None:
        self._woken = False
        now = time.monotonic()
        with self.lock:
            if self.closed:
                return
            if tick := now >= self._tick_at:
                self._tick_at = now + TICK_SECONDS
            wake_at = self._tick_at
            try:
                if tick:
                    self._outbox.repair_times()
                    if self._link is not None:
                        self._link.keep_alive()
                self._run_next_command()
                if self._link is None and not self._paused:
                    if now >= self._connect_at:
                        self._link = self._open_link()
                    else:
                        wake_at = min(wake_at, self._connect_at)
                elif self._link is not None and self.connected:
                    wake_at = min(wake_at, self._send(self._link, now))
            except SensorError as error:
                self.problem = str(error)
                log.error("%s", error)
            finally:  # Whatever failed: while offline, nothing but the timer brings us back here.
                self._set_timer(wake_at, now)

    def _set_timer(self, wake_at: float, now: float) -> None:
        if wake_at < self._timer_at:  # A timer that is early does no harm, and is cheaper than a new one.
            self._timer_at = wake_at
            self._network.later(wake_at - now, lambda: self._on_timer(wake_at))

    def _on_timer(self, set_for: float) -> None:
        if set_for == self._timer_at:
            self._timer_at = math.inf
            self._work()

    def _open_link(self) -> Link:
        if self._login.transport == "http":
            return HttpLink(self._network, self._login, self)
        return MqttLink(self._network, self._login, self._login.brokers[self._broker], self)

    def _send(self, link: Link, now: float) -> float:
        """Sends what is due, and returns when to look again."""
        if self._outbox.first_of_boot:
            self._clock_deadline = min(self._clock_deadline, now + self._clock_wait)
            if now < self._clock_deadline and self._clock.awaits_setting():
                return now + CLOCK_POLL_SECONDS
            self._outbox.end_clock_wait()
        if self._sender.expire(now):
            self.problem = "the server sends no receipts; see: dropless status"
            elsewhere = len(self._login.brokers) > 1 and isinstance(link, MqttLink)
            if elsewhere and self._sender.misses % MISSES_PER_BROKER == 0:
                self._network.soon(lambda: self._leave(link))
                return math.inf
        while link.has_room and (message := self._sender.next_message(now)) is not None:
            link.send(message)
        return self._sender.wake_at(now)

    def _leave(self, link: Link) -> None:
        if link is self._link:
            self.link_down("this broker sends no receipts")

    def _run_next_command(self) -> None:
        handler = self.handler
        while handler is not None and not self.handling and (command := self.inbox.take(time.time())):
            if not self._outbox.has_run(command.id):
                self._start(handler, command)
            elif self._link is not None:
                self._link.acknowledge(command.id)

    def _start(self, handler: Handler, command: Command) -> None:
        def run() -> None:
            self._in_handler = threading.current_thread(), command.id
            handler(command.value)

        def finish(outcome: Future[None]) -> None:
            if outcome.exception() is not None:
                log.error("on_command failed on command %r", command.id, exc_info=outcome.exception())
            with self.lock:
                if not self.closed:
                    self._outbox.remember_run(command.id)
                self.handling, self._in_handler = False, None
                self._notify()
            if self._link is not None:
                self._link.acknowledge(command.id)
            self._work()

        self.handling = True
        self._network.blocking(run, finish)
