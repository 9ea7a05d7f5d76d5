import pytest
import timm
import torch

from wsimil import WsimilError
from wsimil.features.encoders import encoder_spec
from wsimil.features.loading import load_encoder


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "efficientvit_m0", "levit_128s", "repvit_m0_9"])
def test_a_file_may_hold_computed_buffers_and_a_classifier_of_several_layers(tmp_path, name):
    model = timm.create_model(name).eval()
    torch.save(model.state_dict() | dict(model.named_buffers()), tmp_path / "w.pt")
    images = torch.rand(1, 3, 224, 224)
    with torch.no_grad():
        expected = model.forward_head(model.forward_features(images), pre_logits=True)
    assert torch.equal(load_encoder(encoder_spec(f"timm:{name}"), tmp_path / "w.pt").model(images), expected)


def test_weights_that_are_not_on_the_hub_are_named():
    with pytest.raises(WsimilError, match=r"Download https://\S+ and pass --weights"):
        load_encoder(encoder_spec("timm:gcvit_xxtiny"), None)
