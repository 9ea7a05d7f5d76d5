"""TRIDENT's extraction with its command's defaults. Arguments: SLIDES JOB ENCODER DEVICE [WEIGHTS].

Its own command cannot read ResNet50's weights from a file.
"""

import sys
from pathlib import Path

from trident import Processor
from trident.patch_encoder_models.load import encoder_factory

_BATCH_SIZE = 64

if __name__ == "__main__":
    slides, job, name, device, *weights = sys.argv[1:]
    encoder = encoder_factory(name, weights_path=Path(*weights) if weights else None)
    processor = Processor(job, slides)
    processor.run_patch_feature_extraction_job("20x_256px_0px_overlap", encoder, device, batch_limit=_BATCH_SIZE)
