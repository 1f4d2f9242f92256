"""The round loop and local training. Needs only torch and NumPy, and Opacus for general DP."""
