"""Check for changes, in the shape of a job, so that a panel follows and stops it as it does a run."""

from oryxnb._engine.run.progress import Progress
from oryxnb._sweeps.session import Session
from oryxnb._sweeps.verification import Verification


class Verifying:
    """It is both the job and its `run`. The calls that it finds changed are on the session's next bill."""

    purpose = "verify"
    afterwards = None

    def __init__(self, session: Session) -> None:
        self._session, self._verifier = session, session.verifier()
        self.run, self.state, self.stopped = self, self._verifier.state, False

    async def work(self) -> None:
        await self._verifier.execute()

    def outcome(self) -> Verification:
        return self._session.verified(self._verifier, bill=True)

    def progress(self) -> Progress:
        return self._verifier.progress()

    def stop(self) -> None:
        self.stopped = True
        self._verifier.stop()

    abandon = stop
