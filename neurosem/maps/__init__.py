"""Any vectors of a feature space, seen on the sites: words, categories, relations and axes."""
