"""Time, peak memory and open files of the four stages on cohorts of two sizes, made of links to a folder's slides."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

# Without the bag cache, whose size is the user's choice. Each link counts as a patient.
TRAIN = ("train", "--epochs=5", "--folds=2", "--cache-gb=0", "--case-pattern=.+")


def watched(words: tuple[str, ...], folder: Path) -> str:
    """Memory and files are summed over the command and its reader processes."""
    started, memory, files = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, "-m", "wsimil", *words], cwd=folder, stdout=output, stderr=subprocess.STDOUT
        )
        while process.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                family = [process, *process.children()]
                memory = max(memory, sum(each.memory_info().rss for each in family))
                files = max(files, sum(each.num_fds() for each in family))
            time.sleep(0.05)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read()[-3000:])
    return f"{time.perf_counter() - started:7.1f} s {memory / 1e9:5.2f} GB {files:3} open files"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("slides", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--encoder", default="timm:resnet18.a1_in1k")
    args = parser.parse_args()
    slides = sorted(args.slides.resolve().iterdir())[: min(args.sizes)]
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "slides").mkdir()
            for number in range(size):
                slide = slides[number % len(slides)]
                (folder / f"slides/{number}{slide.suffix}").symlink_to(slide)
            (folder / "labels.csv").write_text("slide_id,label\n" + "".join(f"{n},{n % 2}\n" for n in range(size)))
            for words in (("tile",), ("extract", "--encoder", args.encoder), TRAIN, ("evaluate", "--perturb")):
                print(f"{size:5} slides  {words[0]:9}{watched(words, folder)}", flush=True)


main()
