"""What oryxnb knows of each provider's protocols.

To add a provider, write a file that defines a `base.Provider`, and list it in `protocols.PROVIDERS`.
"""
