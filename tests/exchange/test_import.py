import shutil

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import attributes, read_h5, run_cli, write_bag, write_cohort, write_h5
from wsimil import WsimilError
from wsimil.exchange.clam import grid_step

BAG = np.arange(12, dtype=np.float32).reshape(4, 3)
COORDS = np.array([[10, 20], [10, 532], [522, 20], [2058, 20]], np.int32)


def write_pt(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)


def imported(folder="clam", **options):
    return wsimil.import_features(folder, encoder="x", **options)


def test_h5_files_are_preferred_and_pt_files_need_no_coordinates(here):
    write_h5(here / "clam/h5_files/a.1.h5", features=BAG, coords=COORDS)
    write_pt(here / "clam/pt_files/a.1.pt", torch.from_numpy(BAG))
    write_pt(here / "clam/pt_files/b.svs.pt", torch.from_numpy(BAG).half())
    write_pt(here / "clam/pt_files/c.pt", torch.from_numpy(BAG).bfloat16().requires_grad_())
    assert imported().done == ["a.1", "b", "c"]
    paths = sorted((here / "work/features/x").iterdir())
    assert [read_h5(path, "features").dtype for path in paths] == [np.float32, np.float16, np.float32]
    assert all(np.array_equal(read_h5(path, "features"), BAG) for path in paths)
    assert len(imported().skipped) == 3
    imported("clam/pt_files")
    assert np.array_equal(read_h5(paths[0], "coords"), COORDS)


def test_the_tile_size_comes_from_the_patches_the_user_or_the_grid(here, caplog):
    def side(**options):
        assert imported("clam/h5_files", **options).done == ["a"]
        return attributes(here / "work/features/x/a.h5", "coords")["patch_size_level0"]

    write_h5(here / "clam/h5_files/a.h5", features=BAG, coords=COORDS)
    stated = {"patch_size": 256, "patch_level": 1, "downsample": [3.9998, 4.0001]}
    write_h5(here / "out/patches/a.h5", stated, coords=COORDS)
    assert side() == 512 and "If the tiles overlap" in caplog.text
    assert (side(tile_side=600), side(patches="out")) == (600, 1024)

    write_pt(here / "out/pt_files/a.pt", torch.from_numpy(BAG))
    imported("out", work="other")
    assert np.array_equal(read_h5(here / "other/features/x/a.h5", "coords"), COORDS)
    write_h5(here / "out/patches/a.h5", stated, coords=COORDS[::-1])
    assert "has other tiles" in imported(patches="out/patches").failed["a"]


@pytest.mark.parametrize("seed", range(10))
def test_the_step_of_grids_with_their_own_corners_and_gaps(seed):
    rng = np.random.default_rng(seed)
    step = rng.integers(100, 1000)
    pieces = [np.argwhere(rng.random((8, 8)) < 0.6) * step + rng.integers(0, 50_000, 2) for _ in range(3)]
    assert grid_step(rng.permutation(np.concatenate(pieces))) == step and grid_step(pieces[0][:1]) == 0


class Code:
    def __reduce__(self):
        return open, ("ran", "w")


def test_bad_files_are_named_and_the_rest_are_done(here):
    write_h5(here / "clam/good.h5", features=BAG)
    write_h5(here / "clam/empty.h5", features=BAG[:0], coords=COORDS[:0])
    write_h5(here / "clam/nan.h5", features=BAG * np.nan)
    write_h5(here / "clam/short.h5", features=BAG, coords=COORDS[:3])
    write_h5(here / "clam/flat.h5", features=BAG[0])
    write_h5(here / "clam/patches-only.h5", coords=COORDS)
    write_pt(here / "clam/code.pt", Code())
    write_pt(here / "clam/dict.pt", {"features": torch.zeros(2, 2)})
    (here / "clam/cut.h5").write_bytes((here / "clam/good.h5").read_bytes()[:900])
    report = imported()
    causes = {"nan": "NaN", "short": "(x, y)", "flat": "one row", "patches-only": "no dataset named features"}
    causes |= {"code": "pickled code", "dict": "holds a dict", "cut": "truncated"}
    assert (report.done, report.empty, report.failed.keys()) == (["good"], ["empty"], causes.keys())
    assert all(cause in report.failed[name] for name, cause in causes.items()) and not (here / "ran").exists()
    assert run_cli("import", "clam", "--encoder", "x").returncode == 1


def test_nothing_is_replaced_or_mixed_unasked(here):
    write_h5(here / "clam/a.h5", features=BAG)
    write_h5(here / "second/b.h5", features=BAG)
    imported()
    (here / "nothing").mkdir()
    for folder, message in (("work/features/x", "where the import would be written"), ("nothing", "no .h5 or .pt")):
        with pytest.raises(WsimilError, match=message):
            imported(folder, overwrite=True)
    write_h5(here / "second/b.svs.h5", features=BAG)
    with pytest.raises(WsimilError, match="would both have the id b"):
        imported("second")
    (here / "second/b.svs.h5").unlink()
    write_h5(here / "clam/a.h5", features=BAG + 1)
    write_h5(here / "clam/new.h5", features=BAG + 1)
    with pytest.raises(WsimilError, match=r"a\.h5 holds other features.*--overwrite"):
        imported()
    assert not (here / "work/features/x/new.h5").exists()
    assert np.array_equal(read_h5(here / "work/features/x/a.h5", "features"), BAG)
    assert imported(overwrite=True).done == ["a", "new"] and imported("second").done == ["b"]
    write_bag(here / "work", "c", BAG, encoder="x")
    with pytest.raises(WsimilError, match="features that wsimil extracted"):
        imported()


@pytest.mark.parametrize(("name", "warns"), [("uni_v1", True), ("ResNet50-trident", False), (None, False)])
def test_a_lone_set_under_another_encoders_name_is_pointed_out(here, caplog, name, warns):
    write_h5(here / "job/features_resnet50/a.h5", features=BAG)
    assert wsimil.import_features("job", encoder=name).done == ["a"]
    assert ("holds features from resnet50" in caplog.text) == warns


def test_imported_features_give_the_figures_of_extracted_ones(here, caplog):
    write_cohort(here, split=True)
    for path in (here / "work/features/toy").iterdir():
        write_h5(here / "clam" / path.name, features=read_h5(path, "features"), coords=read_h5(path, "coords"))
        write_pt(here / f"bare/{path.stem}.pt", torch.from_numpy(read_h5(path, "features")))
    wsimil.train(epochs=4, lr=1e-3, name="run", device="cpu")
    expected = wsimil.evaluate(perturb=True)

    def figures(folder):
        shutil.rmtree("work")
        imported(folder)
        wsimil.train(epochs=4, lr=1e-3, name="run", device="cpu")
        return wsimil.evaluate(perturb=True)["run"]

    bare = figures("bare")
    assert bare["faithfulness"] == expected["run"]["faithfulness"] and "without coordinates" in caplog.text
    assert bare["localization"]["attention"]["pg@5"]["mean"] is None
    assert figures("clam")["localization"]["attention"]["froc"]["mean"] is None and "--slide-mpp" in caplog.text
    assert wsimil.evaluate(slide_mpp=0.5) == expected and expected["run"]["localization"]["attention"]["froc"]["mean"]
