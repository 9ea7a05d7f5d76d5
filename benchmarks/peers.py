"""CLAM's and TRIDENT's extraction of the tiles that wsimil laid over slides/. Each gives its cost and its features."""

from pathlib import Path

import wsimil
from benchmarks.setting import Setting
from benchmarks.timing import Cost, timed


def clam(setting: Setting, encoder: str, weights: Path | None, device: str, batch_size: int) -> tuple[Cost, Path]:
    """It takes ResNet50's weights from the hub or its cache, whatever `weights` is."""
    here, slides = Path.cwd(), sorted(Path("slides").iterdir())
    if not Path("patches").exists():
        Path("patches").symlink_to("work/tiles")
    Path("slides.csv").write_text("\n".join(["slide_id", *(path.name for path in slides)]))
    out, model = here / f"clam-{encoder}-{batch_size}", {"resnet50": "resnet50_trunc", "uni": "uni_v1"}[encoder]
    inputs = ("--data_h5_dir", here, "--data_slide_dir", here / "slides", "--csv_path", here / "slides.csv")
    options = ("--feat_dir", out, "--slide_ext", slides[0].suffix, "--batch_size", batch_size, "--model_name", model)
    script = (setting.peer_python, "extract_features_fp.py", *inputs, *options)
    return timed(*script, cwd=setting.clam, UNI_CKPT_PATH=weights, **seeing(device)), out / "h5_files"


def trident(setting: Setting, encoder: str, weights: Path | None, device: str) -> tuple[Cost, Path]:
    job, model = Path("trident").absolute(), {"resnet50": "resnet50", "uni": "uni_v1"}[encoder]
    wsimil.export(job, format="trident", coords=True)
    script = (setting.peer_python, "-P", Path(__file__).with_name("trident_features.py"))
    cost = timed(*script, "slides", job, model, device, *[weights] * bool(weights), PYTHONPATH=setting.trident)
    return cost, next(job.glob(f"*/features_{model}"))


def seeing(device: str) -> dict[str, str]:
    """CLAM takes a GPU if it sees one."""
    return {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
