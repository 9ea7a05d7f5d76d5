"""Each model's forward pass against its equations, written out plainly."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d, layer_norm, leaky_relu

from tests.reference import make_model
from wsimil.models.ibmil import ConfounderHead
from wsimil.models.layers import QuarterDropout

close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def setup(tiles=9, **settings):
    model, _ = make_model(**settings)
    p = model.double().state_dict()

    def lin(name, x):
        return (x - p.get(f"{name}.centre", 0)) @ p[f"{name}.weight"].T + p.get(f"{name}.bias", 0)

    return model, p, lin, torch.randn(tiles, 6, dtype=torch.float64)


def gated(lin, h, g=torch.tanh):
    content, gate = lin("attention.gates", h).chunk(2, 1)
    return lin("attention.output", g(content) * gate.sigmoid())  # (N, K)


def psi(lin, x):
    return lin("head.predictor.4", lin("head.predictor.2", lin("head.predictor.0", x).relu()).relu())


@pytest.mark.parametrize(
    ("settings", "count"),
    [({"cia": "random"}, 657_026), ({"model": "dsmil"}, 593_540), ({"model": "transmil"}, 2_672_146)],
)
def test_parameter_counts(settings, count):
    assert sum(values.numel() for values in make_model(1024, 2, **settings)[0].parameters()) == count


@pytest.mark.parametrize("tiles", [1, 9, 4200])  # the last has two full chunks and a rest
@pytest.mark.parametrize(("activation", "g"), [("tanh", torch.tanh), ("relu", torch.relu)])
def test_abmil(tiles, activation, g):
    model, _, lin, x = setup(tiles, activation=activation)
    h = lin("stem.0", x).relu()
    u = gated(lin, h, g)[:, 0]
    close(model(x).attention[0], u)
    close(model(x).logits, lin("head.layer", u.softmax(0) @ h))


def test_clam_mb_and_acmil():
    model, _, lin, x = setup(model="clam-mb")
    h = lin("stem.0", x).relu()
    a = gated(lin, h).softmax(0)
    close(model(x).logits, torch.stack([lin("head.layer", a[:, c] @ h)[c] for c in range(3)]))

    model, p, lin, x = setup(model="acmil")
    h = lin("stem.0", x).relu()
    u = gated(lin, h)
    assert u.shape == (9, 5) and "stem.0.bias" not in p
    close(model(x).logits, lin("head.layer", u.softmax(0).mean(1) @ h))
    close(model.explain(h).attention[:, 0].exp() / 5, u.softmax(0).mean(1))
    close(model.explain(h).attention_across_slides[:, 0], u.mean(1))


def test_dsmil():
    model, _, lin, x = setup(model="dsmil")
    h = lin("stem.0", x).relu()
    q = lin("query", h)
    u = q @ q[lin("instance_head", h).argmax(0)].T / math.sqrt(128)  # (N, C)
    close(model(x).attention, u.T)
    close(model(x).logits, lin("head.layer", torch.cat([u[:, c].softmax(0) @ h for c in range(3)])))


def test_mhim_mean_and_max():
    model, _, lin, x = setup(model="mhim")
    h = lin("stem.0", x).relu()
    close(model(x).logits, lin("head.layer", lin("attention.2", lin("attention.0", h).relu())[:, 0].softmax(0) @ h))
    model, _, lin, x = setup(model="mean")
    close(model(x).logits, lin("head.layer", lin("stem.0", x).relu()).mean(0))
    model, _, lin, x = setup(model="max")
    close(model(x).logits, lin("classifier.1", lin("classifier.0.0", x).relu()).max(0).values)


def test_ibmil():
    model, p, lin, x = setup(model="ibmil")
    p["head.is_used"][5:] = False
    h, dictionary = lin("stem.0", x).relu(), p["head.dictionary"][:5]
    z = gated(lin, h)[:, 0].softmax(0) @ h
    gamma = (lin("head.key", dictionary) @ lin("head.query", z) / math.sqrt(128)).softmax(0)
    close(model(x).logits, lin("head.layer", torch.cat([z, gamma @ dictionary])))


def test_ibmils_dictionary_clusters_directions_and_averages_the_bags_themselves():
    head = ConfounderHead(2, 2)
    head.build_dictionary(torch.tensor([[1.0, 0], [3, 0], [0, 2], [0, 10], [0, 6]]))  # fewer bags than entries
    assert sorted(head.dictionary[head.is_used].tolist()) == [pytest.approx([0, 6]), pytest.approx([2, 0])]


@pytest.mark.parametrize("settings", [{}, {"bag_size": 9}, {"additive": False}])
def test_addmil(settings):
    model, p, lin, raw = setup(model="addmil", **settings)

    def norm(name, x):
        standard = (x - p[f"{name}.running_mean"]) / (p[f"{name}.running_var"] + 1e-5).sqrt()
        return leaky_relu(standard * p[f"{name}.weight"] + p[f"{name}.bias"], 0.2)

    x = raw - p["stem.centre"]
    hidden = norm("attention.3", lin("attention.2.1", norm("attention.1", lin("attention.0.0", x))))
    weighted = lin("attention.4.1", hidden).softmax(0) * x
    expected = psi(lin, weighted.sum(0)) if "additive" in settings else psi(lin, weighted).sum(0)
    assert ("head.predictor.0.bias" in p) == bool(settings)
    close(model(raw).logits, expected + p.get("head.bias", 0))


def plain_nystrom(p, name, tokens):
    """The layer's output, and the heads' mean attention as a full matrix."""
    count = len(tokens)
    padded = torch.cat([tokens.new_zeros(-count % 256 * (count > 256), 512), tokens])
    q, k, v = (part.view(-1, 8, 64).transpose(0, 1) for part in (padded @ p[f"{name}.qkv.0.weight"].T).chunk(3, 1))
    q, matrices = q / 8, []
    for own_q, own_k in zip(q, k, strict=True):
        if count <= 256:
            matrices.append((own_q @ own_k.T).softmax(1))
            continue
        q_marks, k_marks = (each.view(256, -1, 64).mean(1) for each in (own_q, own_k))
        a, eye = (q_marks @ k_marks.T).softmax(1), torch.eye(256, dtype=torch.float64)
        z = a.T / (torch.linalg.matrix_norm(a, 1) * torch.linalg.matrix_norm(a, math.inf))
        for _ in range(6):
            z = 0.25 * z @ (13 * eye - a @ z @ (15 * eye - a @ z @ (7 * eye - a @ z)))
        matrices.append((own_q @ k_marks.T).softmax(1) @ z @ (q_marks @ own_k.T).softmax(1))
    heads = torch.stack(matrices) @ v + conv2d(v[None], p[f"{name}.taps"], padding=(16, 0), groups=8)[0]
    output = torch.cat(list(heads), 1) @ p[f"{name}.output.0.weight"].T + p[f"{name}.output.0.bias"]
    return output[-count:], torch.stack(matrices).mean(0)[-count:, -count:]


@pytest.mark.parametrize(("tiles", "additive"), [(1, False), (7, False), (7, True), (300, False)])
def test_transmil_and_its_rollout(tiles, additive):
    model, p, lin, x = setup(tiles, model="transmil", additive=additive)
    h, side, extra = lin("stem.0", x).relu(), math.ceil(math.sqrt(tiles)), int(not additive)

    def norm(n, tokens):
        return layer_norm(tokens, [512], p[f"norms.{n}.weight"], p[f"norms.{n}.bias"])

    tokens = torch.cat([*([] if additive else p["class_token"]), h, h[: side**2 - tiles]])
    change, first = plain_nystrom(p, "first", norm(0, tokens))
    tokens = tokens + change
    grid = tokens[extra:].T.reshape(1, 512, side, side)
    kernels = [(p[f"ppeg.convolutions.{n}.weight"], p[f"ppeg.convolutions.{n}.bias"]) for n in range(3)]
    grid = grid + sum(conv2d(grid, *kernel, padding="same", groups=512) for kernel in kernels)
    tokens = torch.cat([tokens[:extra], grid.view(512, -1).T])
    change, second = plain_nystrom(p, "second", norm(1, tokens))
    tokens = norm(2, tokens + change)
    if additive:
        close(model(x).logits, psi(lin, tokens[:tiles] / tiles).sum(0) + p["head.bias"])
        return
    close(model(x).logits, lin("head.layer", tokens[0]))
    first, second = ((m + torch.eye(len(m))) / (m + torch.eye(len(m))).sum(1, keepdim=True) for m in (first, second))
    close(model.explain(h).attention[:, 0], tiles * (second @ first)[0, 1 : 1 + tiles])


def test_dropout_drops_a_quarter_at_every_position_of_a_word():
    torch.manual_seed(0)
    dropout, ones = QuarterDropout(), torch.ones(40_001, 8)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert np.allclose((dropped == 0).float().mean(0), 0.25, atol=0.01)
    assert dropout(torch.ones(3, 1)).shape == (3, 1)
    assert torch.equal(dropout.eval()(ones), ones)
    twice = QuarterDropout(2)(ones)
    assert twice.unique().tolist() == pytest.approx([0, 16 / 9])
    assert np.allclose((twice > 0).float().mean(0), 9 / 16, atol=0.01)
