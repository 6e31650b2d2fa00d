"""Every component, by the name that the settings give it. Adding one takes its file and a line here."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ced.methods.component import Registry

if TYPE_CHECKING:
    from ced.methods.custom.method import Method
    from ced.methods.distillation.base import Distillation
    from ced.methods.optim.combiners.base import BaseCombiner
    from ced.methods.rebalancing.base import Rebalancer
    from ced.methods.regularisers.base import Regulariser
    from ced.methods.replay.generators.base import BaseGenerator
    from ced.methods.replay.selection.base import BaseSelection

DISTILLATIONS: Registry[Distillation] = Registry(
    "loss.distillation",
    none="methods.distillation.base:Distillation",
    plain="methods.distillation.plain:Plain",
    transfer="methods.distillation.transfer:Transfer",
    features="methods.distillation.features:Features",
    exemplars="methods.distillation.exemplars:Exemplars",
    background="methods.distillation.background:Background",
)
SELECTIONS: Registry[BaseSelection] = Registry(
    "memory.selection",
    herding="methods.replay.selection.herding:Herding",
    influence="methods.replay.selection.influence:Influence",
    random="methods.replay.selection.random:Random",
    own="methods.replay.selection.own:Own",
)
GENERATORS: Registry[BaseGenerator] = Registry(
    "generator.kind",
    none="methods.replay.generators.base:NoGenerator",
    gmm="methods.replay.generators.gmm:GaussianMixtures",
    vae="methods.replay.generators.vae:Vae",
    cvae="methods.replay.generators.cvae:ConditionalVae",
    own="methods.replay.generators.own:Own",
)
REBALANCERS: Registry[Rebalancer] = Registry(
    "rebalance.kind",
    none="methods.rebalancing.base:Rebalancer",
    class_means="methods.rebalancing.class_means:ClassMeans",
    finetune="methods.rebalancing.finetune:BalancedFinetuning",
    bias="methods.rebalancing.bias:BiasCorrection",
)
COMBINERS: Registry[BaseCombiner] = Registry(
    "combiner.kind",
    fixed="methods.optim.combiners.base:Fixed",
    nash="methods.optim.combiners.nash:Nash",
    pcgrad="methods.optim.combiners.pcgrad:PcGrad",
    imtl="methods.optim.combiners.imtl:Imtl",
    mgda="methods.optim.combiners.mgda:Mgda",
    cagrad="methods.optim.combiners.cagrad:CaGrad",
    own="methods.optim.combiners.own:Own",
)
REGISTRIES: tuple[Registry, ...] = (DISTILLATIONS, SELECTIONS, GENERATORS, REBALANCERS, COMBINERS)

# By their sections of the settings.
REGULARISERS: dict[str, type[Regulariser]] = {
    "separation": resolve_name("ced.methods.regularisers.separation:Separation"),
    "calibration": resolve_name("ced.methods.regularisers.calibration:Calibration"),
}
METHODS: dict[str, type[Method]] = {
    "ledot": resolve_name("ced.methods.ledot:Ledot"),
    "hanet": resolve_name("ced.methods.hanet:Hanet"),
}
