"""The `doctor` command: whether this machine is ready. It tries each part, and opens no connection."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wsimil.errors import WsimilError
from wsimil.features.encoders import EncoderSpec, cached_file, encoder_spec
from wsimil.resources import free_memory, worker_count
from wsimil.settings import DEFAULT_ENCODER, DEFAULT_WORK
from wsimil.store.work import PathLike, Work

_LEAST_MEMORY_GB = 4
_LEAST_DISK_GB = 20  # 400 slides of 11,000 tiles and 1,024 features
_LIBRARIES = "h5py, cv2, shapely, simplejpeg, imagecodecs, pydicom, python_calamine, torchvision, timm"
_REINSTALL = "Reinstall wsimil in a new virtual environment."

Result = tuple[str, str, str]  # a verdict, what was found, and the fix


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: str  # ok, warning, or problem: one that would stop a command
    found: str
    fix: str = ""


def doctor(*, work: PathLike = DEFAULT_WORK, encoder: str = DEFAULT_ENCODER) -> list[Finding]:
    """The arguments are those of `wsimil doctor`."""
    checks: dict[str, Callable[[], Result]] = {
        "Libraries": _libraries,
        "Slide reader": _slide_reader,
        "Device": _device,
        "Cores and memory": _memory,
        "Work folder": partial(_work_folder, Work(work).root),
        "Weights": partial(_weights, encoder_spec(encoder)),
    }
    findings = []
    for subject, check in checks.items():
        try:
            findings.append(Finding(subject, *check()))
        except Exception as error:  # a broken install can raise anything, and finding that out is the point
            findings.append(Finding(subject, "problem", f"{type(error).__name__}: {error}", _REINSTALL))
    return findings


def _libraries() -> Result:
    # In another process: a library that was built for another machine crashes as it loads.
    tried = subprocess.run([sys.executable, "-P", "-c", f"import {_LIBRARIES}"], capture_output=True, text=True)
    if tried.returncode == 0:
        return "ok", f"all load, on Python {sys.version.split()[0]}", ""
    cause = tried.stderr.strip().rpartition("\n")[2] or f"one of them crashed (exit status {tried.returncode})"
    if "libGL" in cause:
        return "problem", cause, "Uninstall opencv-python, and reinstall opencv-python-headless."
    return "problem", cause, _REINSTALL


def _slide_reader() -> Result:
    import numpy as np
    import tifffile

    from wsimil.slides.slide import Slide

    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    try:
        with tempfile.TemporaryDirectory() as folder:
            tifffile.imwrite(Path(folder, "sample.tif"), pixels, tile=(32, 32), compression="zlib")
            with Slide(Path(folder, "sample.tif")) as slide:
                is_right, version = np.array_equal(slide.read((0, 0), 0, 64), pixels), slide.library_version
    except WsimilError as error:
        return (
            "problem",
            str(error).partition(", twice")[0],
            "Run: pip install --force-reinstall openslide-bin openslide-python",
        )
    if not is_right:
        return "problem", f"OpenSlide {version} reads wrong pixels", "Run: pip install --upgrade openslide-bin"
    return "ok", f"OpenSlide {version} reads a sample slide", ""


def _device() -> Result:
    import torch

    from wsimil.devices import choose_device, has_native_bf16

    device = choose_device("auto")
    if device.type == "cuda":
        try:
            torch.nn.functional.conv2d(*torch.ones(2, 1, 1, 3, 3, device=device)).item()
            free, total = (size / 1e9 for size in torch.cuda.mem_get_info(device))
        except RuntimeError as error:
            fix = "Free the GPU, or install the build of torch that suits it (pytorch.org); or pass --device cpu."
            return "problem", str(error).partition("\n")[0], fix
        return "ok", f"{torch.cuda.get_device_name(device)}, {free:.0f} of {total:.0f} GB free", ""
    if shutil.which("nvidia-smi"):
        found = f"an NVIDIA driver is installed, but torch {torch.__version__} sees no GPU"
        return (
            "warning",
            found,
            "Check CUDA_VISIBLE_DEVICES, or install the build of torch for your driver (pytorch.org).",
        )
    return "ok", f"CPU {'with' if has_native_bf16(device) else 'without'} native bf16; no GPU", ""


def _memory() -> Result:
    free = free_memory() / 1e9
    found = f"{worker_count(None)} cores, {free:.0f} GB available"
    if free < _LEAST_MEMORY_GB:
        return "warning", found, "Lower --workers, and for training --cache-gb. The larger encoders need 8 GB."
    return "ok", found, ""


def _work_folder(root: Path) -> Result:
    nearest = next(place for place in (root, *root.absolute().parents) if place.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        return "problem", f"{root} cannot be written ({error.strerror})", "Pass --work with a folder that can."
    free = shutil.disk_usage(nearest).free / 1e9
    found = f"{root} can be written, {free:.0f} GB free"
    if free < _LEAST_DISK_GB:
        return "warning", found, "Features take about 45 MB a slide. Free some space, or extract with --dtype float16."
    return "ok", found, ""


def _weights(spec: EncoderSpec) -> Result:
    from huggingface_hub import constants

    if cached_file(spec.hub):
        return "ok", f"those of {spec.name} are on this machine", ""
    # The hub's `get_token` goes online to renew a login that is near its end.
    if spec.gated and not (os.environ.get("HF_TOKEN") or Path(constants.HF_TOKEN_PATH).is_file()):
        page = f"https://huggingface.co/{str(spec.hub).partition('@')[0]}"
        fix = f"Request access at {page}, then run `hf auth login`; or pass --weights FILE."
        return "warning", f"those of {spec.name} are gated, and you are not logged in", fix
    return "ok", f"those of {spec.name} download on first use; offline, pass --weights FILE", ""
