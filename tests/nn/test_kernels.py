import copy

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from climapred.nn import kernels
from climapred.nn.layers import Conv, Dropout, DropPath, Linear


def distance(found, expected):
    return float((found - expected).detach().norm() / expected.detach().norm())


@settings(max_examples=60)
@given(
    widths=st.sampled_from([(1, 1, 32), (1, 1, 6), (2, 4, 8), (3, 5, 3), (16, 16, 2), (17, 3, 1), (1, 8, 1)]),
    kernel=st.sampled_from([1, 3, 5, 7, 11]),
    spacing=st.sampled_from([(1, 1), (1, 1), (2, 1), (1, 3), (2, 2)]),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 18), st.integers(1, 18)),
    periodic=st.booleans(),
    bfloat16=st.booleans(),
)
@example(widths=(16, 16, 2), kernel=11, spacing=(1, 1), shape=(1, 9, 16), periodic=False, bfloat16=False)
@example(widths=(16, 16, 2), kernel=7, spacing=(1, 1), shape=(2, 17, 8), periodic=True, bfloat16=False)
@example(widths=(4, 4, 8), kernel=11, spacing=(1, 1), shape=(2, 8, 9), periodic=True, bfloat16=True)
@example(widths=(1, 1, 32), kernel=7, spacing=(1, 3), shape=(2, 25, 31), periodic=True, bfloat16=False)
def test_any_convolution_and_its_gradients_agree_with_float64(
    widths, kernel, spacing, shape, periodic, bfloat16
):
    torch.manual_seed(0)
    (inputs, outputs, groups), (stride, dilation) = widths, spacing
    options = {"stride": stride, "dilation": dilation, "groups": groups, "periodic": periodic}
    layer = Conv(inputs * groups, outputs * groups, kernel, **options)
    exact = copy.deepcopy(layer).double()
    x = torch.randn(shape[0], inputs * groups, *shape[1:], requires_grad=True)
    expected = exact(x.double())
    pull = torch.randn(expected.shape)
    wanted = torch.autograd.grad((expected * pull).sum(), [x, *exact.parameters()])
    with kernels.enabled(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        found = layer(x)
        with torch.inference_mode():
            layer.packs = {}
            layer(
                torch.randn(1, inputs * groups, 10, 9)
            )  # what was packed for one grid must not serve another
            packed = layer(x)
    gradients = torch.autograd.grad((found * pull).sum(), [x, *layer.parameters()])
    assert found.shape == packed.shape == expected.shape
    pairs = zip([found, packed, *gradients], [expected, expected, *wanted], strict=True)
    assert max(distance(*pair) for pair in pairs) < (0.03 if bfloat16 else 1e-5)


@given(st.integers(1, 40), st.integers(1, 40), st.lists(st.integers(1, 9), max_size=3), st.booleans())
def test_a_packed_linear_layer_agrees_with_a_product(inputs, outputs, leading, bias):
    torch.manual_seed(0)
    layer, x = Linear(inputs, outputs, bias), torch.randn(*leading, 2 * inputs)[..., ::2]
    expected = layer(x)
    layer.packs = {}
    with kernels.enabled(), torch.inference_mode():
        torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.7])
def test_dropout_keeps_its_rate_and_the_mean(rate):
    torch.manual_seed(0)
    with kernels.enabled():
        drawn = torch.stack([Dropout(rate)(torch.ones(7, 143)) for _ in range(1000)]).flatten(1)
    assert drawn.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (drawn == 0).float().mean() == pytest.approx(rate, abs=0.04 * rate**0.5 * (1 - rate) ** 0.5 / 5)
    assert abs(torch.corrcoef(torch.stack([drawn[:, 1:].flatten(), drawn[:, :-1].flatten()]))[0, 1]) < 0.01


@pytest.mark.parametrize("entries", [1, 6])
def test_every_entry_is_dropped_as_often_and_only_kept_ones_get_a_gradient(entries):
    torch.manual_seed(0)
    x = torch.ones(entries, 2, requires_grad=True)
    with kernels.enabled():
        drawn = torch.stack([DropPath(0.25)(x, lambda part: 3 * part, x) for _ in range(1500)])
    assert drawn.unique().tolist() == [1, 5]
    torch.testing.assert_close((drawn == 1).float().mean(0), torch.full_like(x, 0.25), atol=0.04, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(drawn.sum(), x)[0], drawn.sum(0))
