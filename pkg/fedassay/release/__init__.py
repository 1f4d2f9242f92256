"""The one folder that is meant to leave: a model, its encoding and its privacy statement."""
