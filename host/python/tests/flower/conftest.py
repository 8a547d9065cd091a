import os
import sys
from pathlib import Path

APP = str(Path(__file__).parent / "app")
sys.path.insert(0, APP)

# Flower and Ray read these when they are imported. The last keeps Ray on loopback.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    OMP_NUM_THREADS="1",
    PYTHONPATH=APP,
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)
