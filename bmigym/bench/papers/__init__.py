"""Published results, reproduced, and the figures that the manual quotes."""
