"""From a trained predictor to what users ask for: predictions and lists, on their own ids."""
