import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision

import wsimil
from tests.builders import read_h5, tissue_image, write_slide
from tests.reference import cosines, plain_inputs
from wsimil import WsimilError


def write_slides(folder, count):
    """Four tiles each; a tumour slide's first is darker."""
    for n in range(count):
        image = tissue_image((512, 512), seed=n)
        image[:256, :256] //= 1 + n % 2
        write_slide(folder / f"slides/s{n}.tif", image, downsamples=(1,))
    rows = (f"s{n},c{n},{'tumor' if n % 2 else 'normal'},{'train' if n < 8 else 'test'}" for n in range(count))
    (folder / "labels.csv").write_text("\n".join(["slide_id,case_id,label,split", *rows]))
    wsimil.tile()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_encoder_learns_and_the_run_is_evaluated_without_slides(here, tiny_encoder, device):
    write_slides(here, 12)
    options = {"model": "addmil", "finetune": True, "bag_size": 4, "batch_size": 2, "epochs": 6, "lr": 1e-3}
    run = wsimil.train(**options, **tiny_encoder, device=device)
    assert run.name == "timm-test_resnet-addmil-bags-4-finetuned"
    assert wsimil.train(**options, **tiny_encoder, device=device).trained == 0
    path = run.folder / "repeat_0/fold_0/model.h5"
    losses = read_h5(path, "history/train_loss")
    assert losses[-1] < losses[0] / 2

    encoder = timm.create_model("test_resnet", num_classes=0).eval()
    encoder.load_state_dict({key: torch.as_tensor(read_h5(path, f"encoder/{key}")) for key in encoder.state_dict()})
    first = torch.load(tiny_encoder["weights"])
    assert not torch.equal(encoder.conv1[0].weight, first["conv1.0.weight"])
    assert torch.equal(encoder.bn1.running_mean, first["bn1.running_mean"])
    config = encoder.pretrained_cfg
    inputs = plain_inputs("slides/s10.tif", "work/tiles/s10.h5", 160, "bicubic", config["mean"], config["std"])
    stored = read_h5(path.with_name("predictions.h5"), "tiles/features")[:4]
    assert cosines(stored, encoder(inputs).detach().numpy()).min() > 0.9999

    for folder in ("slides", "work/tiles"):
        shutil.rmtree(folder)
    metrics = wsimil.evaluate(perturb=True, device=device)[run.name]
    assert metrics["classification"]["auc"]["mean"] == 100 and metrics["faithfulness"]["contribution"]["aupc"]["n"]


def test_each_fold_starts_from_the_first_weights(here, tiny_encoder):
    write_slides(here, 10)
    options = {"finetune": True, "bag_size": 4, "epochs": 1, "repeats": 2, "device": "cpu"} | tiny_encoder
    second = wsimil.train(**options).folder / "repeat_1"
    after_another = read_h5(second / "fold_0/model.h5", "encoder/bn1.weight")
    shutil.rmtree(second)
    wsimil.train(**options)
    assert np.array_equal(read_h5(second / "fold_0/model.h5", "encoder/bn1.weight"), after_another)


def test_shufflenet_is_the_default_and_equals_torchvisions(here):
    write_slides(here, 10)
    torch.manual_seed(0)
    model, inputs = torchvision.models.shufflenet_v2_x1_0(), plain_inputs("slides/s1.tif", "work/tiles/s1.h5")
    for _ in range(30):  # random weights need statistics that fit them
        model(inputs)
    torch.save(model.state_dict(), "first.pth")
    model.fc = torch.nn.Identity()
    wsimil.extract(encoder="shufflenet_v2", weights="first.pth", precision="fp32", reader="openslide")
    expected = model.eval()(inputs).detach()
    assert (
        np.allclose(read_h5("work/features/shufflenet_v2/s1.h5", "features"), expected, atol=1e-3)
        and expected.std() > 0.1
    )

    run = wsimil.train(finetune=True, weights="first.pth", epochs=1, device="cpu")
    assert run.name == "shufflenet_v2-abmil-bags-48-finetuned"
    (here / "slides").rename(here / "moved")
    with pytest.raises(WsimilError, match="Pass --slides"):
        wsimil.train(finetune=True, weights="first.pth", name="other")
