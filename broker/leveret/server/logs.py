"""Sends the log of `leveret serve` to the console, a file, syslog and an exchange."""

import asyncio
import gzip
import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from logging import handlers
from pathlib import Path

from leveret.config.conf import read_text
from leveret.config.model import Config, LogOutput, Logs
from leveret.core.base.errors import StartupError
from leveret.operations.host import Host
from leveret.operations.messages import compose
from leveret.server.console import Console

EXCHANGE = "amq.rabbitmq.log"
SILENT = logging.CRITICAL + 1
_LEVELS = {"notice": logging.WARNING, "alert": SILENT, "emergency": SILENT, "none": SILENT}
_SHORT_NAMES = {
    "DEBUG": "dbg dbug", "INFO": "inf info", "WARNING": "wrn warn", "ERROR": "err erro",
    "CRITICAL": "crt crit",
}  # fmt: skip

log = logging.getLogger("leveret")


class Outputs:
    def __init__(self, config: Config) -> None:
        logs = self._logs = config.logs
        self._console = Console(1 if logs.stdio == "stdout" else 2)
        self._exchange = _ExchangeHandler()
        self._outputs: list[LogOutput] = []
        self._is_starting = True
        self._add(self._console, logs.console)
        self._add(self._exchange, logs.exchange)
        # An output that cannot be opened must not cost the start: the console says so instead.
        try:
            if logs.syslog.enabled:
                self._add(_syslog_handler(logs), logs.syslog)
            if logs.file.enabled:
                self._add(_file_handler(logs, config.log_file()), logs.file)
            if config.http.access_log_dir:
                _open_access_log(config.http.access_log_dir)
        except OSError as error:
            logs.console.enabled = True
            log.warning("cannot open an output of the log, so it goes to the console: %s", error)
        self._set_lowest_level()
        with suppress(StartupError):
            for line in read_text(logs.motd_file).splitlines() if logs.motd_file else ():
                log.info("%s", line)

    def _add(self, handler: logging.Handler, output: LogOutput) -> None:
        handler.addFilter(partial(self._admits, output))
        handler.setFormatter(_Formatter(output))
        logging.root.addHandler(handler)
        self._outputs.append(output)

    def set_level(self, name: str) -> None:
        self._logs.category_levels.clear()
        for output in self._outputs:
            output.level = name
        self._set_lowest_level()

    def _set_lowest_level(self) -> None:
        categories = ["", *self._logs.category_levels]
        levels = [self._level(output, each) for output in self._outputs for each in categories]
        log.setLevel(min(logging.INFO, *levels))

    def _level(self, output: LogOutput, category: str) -> int:
        """An output's own level and a category's must both be reached."""
        names = [name for name in (output.level, self._logs.category_levels.get(category)) if name]
        return max(map(_number, names or [self._logs.level])) if output.enabled else SILENT

    def _admits(self, output: LogOutput, record: logging.LogRecord) -> bool:
        if self._is_starting and output is self._logs.console and record.levelno >= logging.INFO:
            return True
        return record.levelno >= self._level(output, _category(record))

    @contextmanager
    def starting(self, host: Host) -> Iterator[None]:
        """The console has the lines of a start whatever its level, since tools wait for them."""
        self._is_starting = True
        yield
        self._is_starting = False
        self._exchange.target = host, asyncio.get_running_loop()

    def leave_exchange(self) -> None:
        self._exchange.target = None


def _number(level: str) -> int:
    return _LEVELS.get(level) or logging.getLevelNamesMapping()[level.upper()]


def _category(record: logging.LogRecord) -> str:
    return record.name.removeprefix("leveret.") if record.name.startswith("leveret.") else ""


class _Formatter(logging.Formatter):
    def __init__(self, output: LogOutput) -> None:
        super().__init__()
        self._output = output
        self._is_json = output.formatter == "json"

    def format(self, record: logging.LogRecord) -> str:
        time, level, text = self._time(record), self._level(record), super().format(record)
        if self._is_json:
            fields = self._arrange({"time": time, "level": level, "msg": text}, record)
            return json.dumps(fields, separators=(",", ":"))
        return f"{time} [{level}] {text}"

    def _arrange(self, fields: dict[str, object], record: logging.LogRecord) -> dict[str, object]:
        names, verbosities = self._output.field_map, self._output.verbosity_map
        fields["pid"] = f"<0.{record.process}.0>"
        fields["domain"] = f"rabbitmq.{_category(record)}".rstrip(".")
        verbosity = verbosities.get(record.levelname.lower(), verbosities.get("*"))
        if verbosity is not None:
            fields["verbosity"] = verbosity
        if names.get("*") != "-":
            names = names | {name: name for name in fields if name not in names}
        return {new: fields[name] for name, new in names.items() if name in fields and new != "-"}

    def _time(self, record: logging.LogRecord) -> str | int:
        moment = datetime.fromtimestamp(record.created).astimezone()
        match self._output.time_format or ("rfc3339_space" if self._is_json else None):
            case "rfc3339_space" | "rfc3339_T" as style:
                return moment.isoformat("T" if style.endswith("T") else " ", "microseconds")
            case "epoch_usecs":
                return int(record.created * 1_000_000)
            case "epoch_secs":
                return int(record.created)
            case "lager_default":
                return moment.replace(tzinfo=None).isoformat(" ", "milliseconds")
        return self.formatTime(record)

    def _level(self, record: logging.LogRecord) -> str:
        style = self._output.level_format or ("lc" if self._is_json else "uc")
        name = record.levelname
        if width := style[2:]:
            name = _SHORT_NAMES[name].split()[width == "4"]
        return name.upper() if style.startswith("uc") else name.lower()


class _ExchangeHandler(logging.Handler):
    """Publishes later, since a line may come from another thread, or from inside a publish."""

    target: tuple[Host, asyncio.AbstractEventLoop] | None = None
    _is_publishing = False

    def emit(self, record: logging.LogRecord) -> None:
        if self.target and not self._is_publishing:
            level = record.levelname.lower()
            self.target[1].call_soon_threadsafe(self._publish, level, self.format(record))

    def _publish(self, level: str, text: str) -> None:
        """The exchange is internal, so this is the broker passing a message on, not a publish."""
        node = self.target[0].node if self.target else None
        if node is None or (vhost := node.vhosts.get("/")) is None:
            return
        properties = {"content_type": "text/plain", "timestamp": node.clock.now() // 1000}
        message = compose(EXCHANGE, level, text.encode(errors="replace"), properties)
        self._is_publishing = True
        try:
            for destination in vhost.router.route(vhost.exchanges[EXCHANGE], message):
                vhost.router.forward(message, destination)
        finally:
            self._is_publishing = False


def _syslog_handler(logs: Logs) -> logging.Handler:
    facility = handlers.SysLogHandler.facility_names[logs.syslog_facility]
    handler = handlers.SysLogHandler((logs.syslog_host, logs.syslog_port), facility)
    handler.ident = f"{logs.syslog_identity}[{os.getpid()}]: "
    return handler


def _file_handler(logs: Logs, path: Path) -> logging.Handler:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler: handlers.BaseRotatingHandler
    kept, schedule = max(1, logs.rotation_count), logs.rotation_date
    if schedule:
        when = "H" if "H" in schedule else "midnight"
        if schedule.startswith("$W"):
            when = f"W{(int(schedule[2]) - 1) % 7}"  # There, Sunday is 0.
        handler = handlers.TimedRotatingFileHandler(path, when, 1, kept, "utf-8")
    elif logs.rotation_size:
        handler = handlers.RotatingFileHandler(path, "a", logs.rotation_size, kept, "utf-8")
    else:
        return handlers.WatchedFileHandler(path, encoding="utf-8")  # For logrotate.
    if logs.rotation_compress:
        handler.namer, handler.rotator = "{}.gz".format, _compress
    return handler


def _compress(source: str, destination: str) -> None:
    with open(source, "rb") as plain, gzip.open(destination, "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    os.remove(source)


def _open_access_log(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    access = logging.getLogger("leveret.access")
    access.propagate = False
    access.setLevel(logging.INFO)
    access.addHandler(handlers.TimedRotatingFileHandler(folder / "access.log", "H", 1, 0, "utf-8"))
