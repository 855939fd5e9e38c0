"""A spec together with all that its trials share."""

from msgspec import Struct

from blueclaw.config.agent import ModelName
from blueclaw.config.settings import Settings
from blueclaw.record.redaction import Redactor
from blueclaw.suite.other_agent import OtherAgent
from blueclaw.suite.recording_files import Recordings
from blueclaw.suite.spec import Case, Spec


class Suite(Struct, kw_only=True):
    """One spec, ready to run."""

    spec: Spec
    numbers: list[int]  # of the chosen cases
    models: list[ModelName | None]  # None leaves the choice to another agent
    settings: Settings  # with the spec's tools and domains
    allow: tuple[str, ...]  # from the command line
    setup_is_trusted: bool
    agent: OtherAgent | None
    recordings: Recordings
    redactor: Redactor

    def allows(self, need: str) -> bool:
        """Whether the command line or the config has approved this ahead."""
        return not {need, "all"}.isdisjoint([*self.settings.config.allow, *self.allow])

    def judge_of(self, case: Case) -> ModelName:
        """The model that judges a case's rubric: the same for all the models that are compared."""
        if case.judge:
            return ModelName.parse(case.judge)
        first = None if self.agent else self.models[0]
        return first or self.settings.config.model.name

    @property
    def setup_has_network(self) -> bool:
        return self.setup_is_trusted or self.allows("network") or self.settings.config.sandbox.network
