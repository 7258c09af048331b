from . import nn as nn
from . import plot as plot
from .benchmarks.importing import import_checkpoint as import_checkpoint
from .benchmarks.running import benchmark as benchmark
from .data.inspection import inspect as inspect
from .data.opening import open as open
from .data.preparing import prepare as prepare
from .data.sources import fetch as fetch
from .errors import ClimapredError as ClimapredError
from .errors import DataError as DataError
from .errors import ModelError as ModelError
from .errors import SettingsError as SettingsError
from .errors import StoreError as StoreError
from .errors import TryAgainLater as TryAgainLater
from .forecasting.jobs import run as run
from .forecasting.rollout import forecast as forecast
from .forecasting.store import write as write
from .models.files import load as load
from .training.fitting import train as train
from .verification.layouts import open_forecast as open_forecast
from .verification.layouts import to_weatherbench2 as to_weatherbench2
from .verification.scoring import score as score
from .verification.tables import summary as summary

__version__: str
