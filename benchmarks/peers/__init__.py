"""Other optimizers and baselines. Each module has `run_search(trial)`."""
