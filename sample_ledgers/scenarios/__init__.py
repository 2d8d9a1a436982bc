"""The stories behind the synthetic samples. Every name, amount and model is invented."""
