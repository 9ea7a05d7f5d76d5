import pytest
import torch
from torch.nn.functional import linear

from wsimil.models.products import affine, matmul

pytestmark = pytest.mark.usefixtures("through_onednn")


def assert_same_with_gradients(function, reference, *inputs):
    exact = [values.double().requires_grad_() for values in inputs]
    found, expected = function(*(values.requires_grad_() for values in inputs)), reference(*exact)
    upstream = torch.randn(expected.shape)
    gradients = torch.autograd.grad(found, inputs, upstream), torch.autograd.grad(expected, exact, upstream.double())
    for own, true in [(found, expected), *zip(*gradients, strict=True)]:
        torch.testing.assert_close(own.double(), true, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("rows", [(5,), (64,), (101,), (2049,), (3, 70)], ids=str)
def test_affine_is_linear(rows):
    torch.manual_seed(0)
    assert_same_with_gradients(affine, linear, torch.randn(*rows, 96), torch.randn(80, 96), torch.randn(80))
    assert_same_with_gradients(lambda x, w: affine(x, w, None), linear, torch.randn(*rows, 96), torch.randn(80, 96))


def test_matmul_of_strided_stacks():
    torch.manual_seed(0)
    assert_same_with_gradients(matmul, torch.matmul, torch.randn(2, 3, 64, 70).mT, torch.randn(2, 3, 64, 90))
