fields = None
