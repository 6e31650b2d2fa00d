"""iCaRL (Rebuffi et al., CVPR 2017): the nearest mean hidden vector decides."""

from ced.config.needs import EXEMPLARS
from ced.lazy import torch
from ced.methods.custom.views import NA
from ced.methods.rebalancing.base import Rebalancer


class ClassMeans(Rebalancer):
    summary = "iCaRL's"
    needs = (EXEMPLARS,)
    acts_if = ()

    def prepare_to_predict(self) -> None:
        """A type's mean is that of its exemplars, and NA's that of all true negatives."""
        context, detector = self.context, self.context.learner.detector
        shape = (1 + len(context.class_of), detector.classifier.shape[1])
        means = detector.classifier.new_full(shape, torch.nan)
        if len(negatives := context.task.true_negatives):
            sums = (context.observe(inputs).hidden.sum(dim=0) for inputs in context.source.passes(negatives))
            means[NA] = sum(sums) / len(negatives)
        exemplars = context.learner.exemplars | context.memory.choose(context.memory.to_remember())
        for name, inputs in exemplars.items():
            means[context.class_of[name]] = context.observe(inputs).hidden.mean(dim=0)
        detector.class_means = means
