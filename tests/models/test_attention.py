import pytest
import torch
from torch.nn import functional

from ced.models.encoder import without_cudnn

FEW_STEPS = {"train.epochs": 1, "train.batch_size": 512, "tasks.groups": [["Attack"], ["Meet"]]}


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        ("finetune", {}),
        ("emp", {"prompts.token_budget": 128}),
        ("emp", {"prompts.checkpointing": True}),
    ],
)
def test_attention_never_may_use_cudnn(train, tmp_path, monkeypatch, method, overrides):
    allowed, attend = [], functional.scaled_dot_product_attention

    def noting(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setenv("CED_CACHE", str(tmp_path))
    monkeypatch.setattr(functional, "scaled_dot_product_attention", noting)
    train(method, FEW_STEPS | overrides)
    assert set(allowed) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_the_callers_choice_of_kernels_is_kept():
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        with without_cudnn:
            assert not torch.backends.cuda.flash_sdp_enabled()
        assert not torch.backends.cuda.cudnn_sdp_enabled()
