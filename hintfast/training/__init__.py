"""`Learner`, its schedules, optimizers and history, and full-batch gradients."""
