"""Ridge, folds, permutations and FDR: arrays in, arrays out."""
