"""The scripts that generate the synthetic samples. Every name, amount and model is invented."""
