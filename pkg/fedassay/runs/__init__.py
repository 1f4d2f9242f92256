"""From a study's settings to a trained federation and its stored record."""
