"""Every component, by the name that the settings give it. Adding one takes its file and a line here."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ced.components.base import Registry

if TYPE_CHECKING:
    from ced.components.combiners.base import BaseCombiner
    from ced.components.distillation.base import Distillation
    from ced.components.generators.base import BaseGenerator
    from ced.components.rebalancing.base import Rebalancer
    from ced.components.regularisers.base import Regulariser
    from ced.components.selection.base import BaseSelection
    from ced.extension.method import Method

DISTILLATIONS: Registry[Distillation] = Registry(
    "loss.distillation",
    none="distillation.base:Distillation",
    plain="distillation.plain:Plain",
    transfer="distillation.transfer:Transfer",
    features="distillation.features:Features",
    exemplars="distillation.exemplars:Exemplars",
    background="distillation.background:Background",
)
SELECTIONS: Registry[BaseSelection] = Registry(
    "memory.selection",
    herding="selection.herding:Herding",
    influence="selection.influence:Influence",
    random="selection.random:Random",
    own="selection.own:Own",
)
GENERATORS: Registry[BaseGenerator] = Registry(
    "generator.kind",
    none="generators.base:NoGenerator",
    gmm="generators.gmm:GaussianMixtures",
    vae="generators.vae:Vae",
    cvae="generators.cvae:ConditionalVae",
    own="generators.own:Own",
)
REBALANCERS: Registry[Rebalancer] = Registry(
    "rebalance.kind",
    none="rebalancing.base:Rebalancer",
    class_means="rebalancing.class_means:ClassMeans",
    finetune="rebalancing.finetune:BalancedFinetuning",
    bias="rebalancing.bias:BiasCorrection",
)
COMBINERS: Registry[BaseCombiner] = Registry(
    "combiner.kind",
    fixed="combiners.base:Fixed",
    nash="combiners.nash:Nash",
    pcgrad="combiners.pcgrad:PcGrad",
    imtl="combiners.imtl:Imtl",
    mgda="combiners.mgda:Mgda",
    cagrad="combiners.cagrad:CaGrad",
    own="combiners.own:Own",
)
REGISTRIES: tuple[Registry, ...] = (DISTILLATIONS, SELECTIONS, GENERATORS, REBALANCERS, COMBINERS)

# By their sections of the settings.
REGULARISERS: dict[str, type[Regulariser]] = {
    "separation": resolve_name("ced.components.regularisers.separation:Separation"),
    "calibration": resolve_name("ced.components.regularisers.calibration:Calibration"),
}
METHODS: dict[str, type[Method]] = {
    "ledot": resolve_name("ced.components.methods.ledot:Ledot"),
    "hanet": resolve_name("ced.components.methods.hanet:Hanet"),
}
