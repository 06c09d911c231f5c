"""What holds for every test: the same random examples on each run, and no shared disk cache."""

import atexit
import os
import shutil
import tempfile

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The GPU's own tests choose their device, and all others test the CPU, also beside a card.
os.environ.setdefault("FTRANS_DEVICE", "cpu")
# Set on import, since test modules may compile while they are being collected.
os.environ["FTRANS_CACHE_DIR"] = tempfile.mkdtemp(prefix="ftrans-test-cache-")
atexit.register(shutil.rmtree, os.environ["FTRANS_CACHE_DIR"], ignore_errors=True)
