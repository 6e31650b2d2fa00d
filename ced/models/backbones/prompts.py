"""A prompt per type, trained through the frozen encoder."""

from ced.config.schema import Settings
from ced.methods.learner import Learner
from ced.methods.replay.rows import AnyReplay, Replay
from ced.methods.samplers import NewRows, TaskSampler
from ced.methods.sentence_samplers import SentenceSampler
from ced.models.backbones.sentences import SentenceBackbone
from ced.models.prompt_detector import PromptDetector


class Prompts(SentenceBackbone):
    def new_detector(self, settings: Settings) -> PromptDetector:
        return PromptDetector(self.encoder, settings.head, settings.prompts)

    def sampler(
        self, learner: Learner, new: NewRows, replay: AnyReplay | None, settings: Settings
    ) -> TaskSampler:
        assert replay is None or isinstance(replay, Replay)
        return SentenceSampler(new, replay, settings.prompts)

    def batch_size(self, settings: Settings) -> int:
        return settings.prompts.batch_size
