"""What all the vhosts of one node share."""

from collections import Counter, defaultdict

from leveret.core.auth.court import Court
from leveret.core.base.clock import Clock
from leveret.core.base.errors import PublishersBlocked
from leveret.core.base.meters import Meter, Meters
from leveret.core.base.notices import Notices
from leveret.core.base.scheduler import Scheduler
from leveret.core.base.tuning import UNLIMITED, Tuning
from leveret.core.base.vitals import Vitals
from leveret.core.events.hub import Events
from leveret.core.history.history import Archive
from leveret.core.log.budget import Budget
from leveret.core.parameters import Interpreter
from leveret.core.routing.courier import Courier
from leveret.core.routing.observer import Observer


class Commons:
    def __init__(self, clock: Clock, tuning: Tuning, observer: Observer | None) -> None:
        self.name = "rabbit@localhost"
        self.clock = clock
        self.tuning = tuning
        self.vitals = Vitals(clock.now())
        self.observer = observer
        self.scheduler = Scheduler(clock)
        self.budget = Budget(self.scheduler)
        self.max_pinned_bytes = UNLIMITED  # Of what cannot give way, and is not in the budget.
        self.archive = Archive(clock, tuning.history_size, tuning.dropped_size)
        self.court = Court(clock)
        self.notices = Notices()
        self.courier = Courier(clock)
        self.events = Events(clock, self.courier, self.current_name)
        # While there is any alarm, publishers are blocked. Its value is the reason they are given.
        self.alarms: dict[str, str] = {}
        self.short_of_memory = False
        self.interpreter: Interpreter | None = None  # Of runtime parameters.
        self.meters = Meters()
        self.churn: Counter[str] = Counter()
        # By user, for their limits.
        self.open_sessions: Counter[str | None] = Counter()
        self.open_channels: Counter[str | None] = Counter()
        # By vhost, what was done outside any channel that is still open.
        self.past_traffic: dict[str, Meter] = defaultdict(Meter)

    def current_name(self) -> str:
        return self.name

    def count_queues(self) -> int:
        raise NotImplementedError

    def count_exchanges(self) -> int:
        raise NotImplementedError

    def count_pinned_bytes(self) -> int:
        raise NotImplementedError

    def can_pin(self, size: int) -> bool:
        return self.count_pinned_bytes() + size <= self.max_pinned_bytes

    def require_no_alarm(self) -> None:
        if self.alarms:
            raise PublishersBlocked(" & ".join(self.alarms.values()))
