name: fuzzy_recall
