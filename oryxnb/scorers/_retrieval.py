retrieval = None
