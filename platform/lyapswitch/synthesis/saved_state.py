"""What a run has learned, in a form from which another run can carry on."""

from typing import Any

type Values = dict[str, Any]


class SavedState:
    """It is held in memory; a `Checkpoint` also writes it to a file. Nothing in it is taken as proved.

    Attributes:
        state: the learners' JSON values, as last saved.
        leader: those of another seed's claim, while it is ahead in a race.
    """

    def __init__(self, earlier: Values | None = None) -> None:
        self.state = self._earlier = earlier
        self.leader: Values | None = None

    def load(self) -> Values | None:
        """The state of the run that this one carries on from, if there is one."""
        return dict(self._earlier) if self._earlier else None

    def save(self, state: Values) -> None:
        self.state = state
        self._changed()

    def save_leader(self, leader: Values | None) -> None:
        if leader != self.leader:
            self.leader = leader
            self._changed()

    def _changed(self) -> None:
        """There is more to write."""
