"""The networks: ordinary modules on `(batch, time, channel, y, x)` that need only torch and einops."""

from climapred.nn.hardware import Hardware
from climapred.nn.predformer import PredFormer
from climapred.nn.reference import load_reference_weights
from climapred.nn.simvp import SimVP

__all__ = ["Hardware", "PredFormer", "SimVP", "load_reference_weights"]
