"""The round loop and local training. Needs only torch, NumPy and safetensors."""
