"""From flags to a trained model: the plan, the loop, the optimiser and the summaries."""
