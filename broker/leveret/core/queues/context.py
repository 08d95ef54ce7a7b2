"""What a queue may know of its vhost."""

from collections.abc import Callable

from leveret.core.base.meters import Meters
from leveret.core.base.notices import Notices
from leveret.core.base.scheduler import Scheduler
from leveret.core.history.history import History
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal
from leveret.core.queues.policies import Policies
from leveret.core.routing.observer import Observer
from leveret.core.routing.router import Router


class Context:
    def __init__(
        self,
        vhost_name: str,
        scheduler: Scheduler,
        journal: Journal,
        budget: Budget,
        router: Router,
        policies: Policies,
        observer: Observer | None,
        history: History,
        notices: Notices,
        consumer_timeout: int,
        on_unused: Callable[[str], None],
        meters: Meters,
    ) -> None:
        """`on_unused` gets the name of a queue that asks to be deleted."""
        self.vhost_name = vhost_name
        self.scheduler = scheduler
        self.clock = scheduler.clock
        self.journal = journal
        self.budget = budget
        self.router = router
        self.policies = policies
        self.observer = observer
        self.history = history
        self.notices = notices
        self.consumer_timeout = consumer_timeout
        self.on_unused = on_unused
        self.meters = meters
