"""How good a forecast is: scores beside baselines, with intervals."""
