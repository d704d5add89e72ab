"""How each decoder is calibrated on a subject."""
