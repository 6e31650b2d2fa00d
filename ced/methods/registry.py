"""The class behind each name in the settings. `config/choices.py` says when each may be chosen."""

from ced.methods import baselines, hanet, ledot, rebalancing, sharpseq
from ced.methods.custom import Method
from ced.methods.optim import combiners
from ced.methods.replay import autoencoders, generators, gmm, selection
from ced.methods.retain.objectives import BackgroundAware

# By the `code` of a preset.
METHODS: dict[str, type[Method]] = {"Ledot": ledot.Ledot, "Hanet": hanet.Hanet}

DISTILLATIONS: dict[str, type[sharpseq.FourObjectives]] = {
    "none": baselines.LabelsOnly,
    "plain": baselines.Lwf,
    "transfer": sharpseq.FourObjectives,
    "features": baselines.Kcn,
    "exemplars": baselines.Emp,
    "background": BackgroundAware,
}
REBALANCERS: dict[str, type[rebalancing.Rebalancer]] = {
    "none": rebalancing.Rebalancer,
    "class_means": rebalancing.ClassMeans,
    "finetune": rebalancing.BalancedFinetuning,
    "bias": rebalancing.BiasCorrection,
}

# These three also take the value "own", for which `custom/parts.py` calls the method's class.
SELECTIONS: dict[str, type[selection.BaseSelection]] = {
    "herding": selection.Herding,
    "influence": selection.Influence,
    "random": selection.RandomSelection,
}
GENERATORS: dict[str, type[generators.BaseGenerator]] = {
    "none": generators.NoGenerator,
    "gmm": gmm.GaussianMixtures,
    "vae": autoencoders.Vae,
    "cvae": autoencoders.ConditionalVae,
}
COMBINERS: dict[str, type[combiners.BaseCombiner]] = {
    "fixed": combiners.Fixed,
    "nash": combiners.Nash,
    "pcgrad": combiners.PcGrad,
    "imtl": combiners.Imtl,
    "mgda": combiners.Mgda,
    "cagrad": combiners.CaGrad,
}
