"""What a killed `export` or `predict` leaves in the user's own folders."""

import wsimil
from tests.builders import write_cohort


def test_temporary_files_are_cleared_away_but_not_those_of_other_jobs(here):
    write_cohort(here, slides=12, split=True)
    wsimil.train(epochs=1, device="cpu")
    parts = [here / folder / ".wsimil-0.part" for folder in ("work/tiles", "h5_files", "pt_files", "heatmaps")]
    for part in parts:
        part.parent.mkdir(exist_ok=True)
        part.touch()
    wsimil.export(".", format="clam")
    wsimil.predict("work/features/toy/s0.h5", out=".", device="cpu")
    assert list(here.rglob("*.part")) == parts[:1] and not list(here.rglob("*.lease"))
